"""Convolutions with channels, strides and an epilogue, as neural networks have them.

What `nn` needs goes here, and so does anything that plugs it into PyTorch.
"""
