"""The probes, the live page and /predict."""
