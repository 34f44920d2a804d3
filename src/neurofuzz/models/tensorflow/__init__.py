"""Adapters for TensorFlow graphs, SavedModels and TFLite files."""
