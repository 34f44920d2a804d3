"""The adapter for ONNX files."""
