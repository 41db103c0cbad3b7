"""The two genetic algorithms."""

STREAM_SIZE_WEIGHT = 0.004
"""The error that halving the nodes is worth. It stands here so that settings can read it without the kernels."""
