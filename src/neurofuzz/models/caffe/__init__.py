"""The adapter for Caffe networks."""
