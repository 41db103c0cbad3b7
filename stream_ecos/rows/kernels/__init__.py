"""The compiled part of the reading. It holds the interpreter's lock, since it reads Python's own objects."""
