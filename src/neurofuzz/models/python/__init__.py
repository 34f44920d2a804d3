"""Models that are Python code: importing it, and saving and restoring its state."""
