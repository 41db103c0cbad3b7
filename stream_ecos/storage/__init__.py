"""The saved form of models and checkpoints."""
