"""What the daemon counts and scores, for Prometheus, the probes and the live page."""
