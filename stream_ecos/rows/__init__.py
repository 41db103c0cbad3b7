"""The one reading of a value, for Python, files, topics and /predict."""
