"""ONNX graphs: reading, editing, building, and running them in PyTorch."""
