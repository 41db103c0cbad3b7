"""Alarms for fields and answers that have shifted. They need no labels, and no model."""
