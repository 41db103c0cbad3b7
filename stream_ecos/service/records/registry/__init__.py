"""Records that a Schema Registry describes. It needs the `registry` extra."""
