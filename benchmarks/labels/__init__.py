"""Late labels on Apache Kafka."""
