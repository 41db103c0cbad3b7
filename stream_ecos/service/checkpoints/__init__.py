"""Checkpoints: immutable manifests over immutable files, in a directory or an object store."""
