"""The two genetic algorithms."""
