"""Peers that take PyTorch tensors: cuDNN, cuFFT, CuPy and NPP."""
