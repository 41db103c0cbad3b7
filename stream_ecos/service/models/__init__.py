"""The live models."""
