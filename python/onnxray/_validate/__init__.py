"""Exporting a Hugging Face model and comparing the result with PyTorch."""
