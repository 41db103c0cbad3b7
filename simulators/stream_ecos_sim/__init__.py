"""The simulator: a speech front end, a bundled corpus and replay scenarios."""
