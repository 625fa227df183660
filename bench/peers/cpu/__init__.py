"""Peers that take NumPy arrays: SciPy, OpenCV and PyTorch."""
