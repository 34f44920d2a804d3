"""The adapter for Keras 2 and Keras 3."""
