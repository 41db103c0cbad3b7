"""All that imports the Kafka client. Only `internals` goes past the client's public interface."""
