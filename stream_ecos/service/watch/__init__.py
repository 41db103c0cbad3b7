"""What people see of a running daemon: metrics, probes, the live page and /predict."""
