"""Benchmarks of the anomaly detector and the drift alarms."""
