"""The daemon: Kafka, records, checkpoints, metrics and HTTP."""
