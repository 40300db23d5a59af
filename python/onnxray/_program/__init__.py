"""A PyTorch program as the reference of the locator."""
