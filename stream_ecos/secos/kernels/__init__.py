"""The compiled step, over plain arrays."""
