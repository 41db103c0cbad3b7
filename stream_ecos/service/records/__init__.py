"""From the bytes of a Kafka record to rows and labels, and from predictions back to bytes."""
