"""Joining rows with labels that come in another record."""
