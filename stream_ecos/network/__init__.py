"""Arrays and compiled kernels. Nothing here knows of dicts, river or Kafka."""
