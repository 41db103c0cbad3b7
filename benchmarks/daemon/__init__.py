"""The daemon on Apache Kafka: accuracy, speed, faults and scale."""
