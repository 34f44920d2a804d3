"""Writes the model and the target file that a remedy produces."""
