"""What must call PyTorch to get a model through export."""
