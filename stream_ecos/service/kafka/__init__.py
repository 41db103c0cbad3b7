"""All that talks to Kafka: the group, the topics, reading and writing."""
