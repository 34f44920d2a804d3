"""Adapters for PyTorch modules, TorchScript and exported programs."""
