"""All that differs between NumPy, PyTorch and CuPy arrays."""
