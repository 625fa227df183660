"""The convolutions of `torch.nn.functional`, for inference on PyTorch, NumPy and CuPy arrays.

An epilogue may follow the bias, in the same call: `activation="relu"`, and then `pooling="max"` or
`"average"` over whole windows of `pool_size`, `pool_stride` apart. That defaults to the size.
"""

from typing import Literal, TypeVar

from ._frameworks.base import Array
from ._layers.arguments import PerAxis
from ._layers.forward import Padding, convolve

__all__ = ["conv1d", "conv2d", "conv3d"]

_Array = TypeVar("_Array")
_Activation = Literal["relu"] | None
_Pooling = Literal["max", "average"] | None


def conv1d(
    input: _Array,
    weight: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: _Activation = None,
    pooling: _Pooling = None,
    pool_size: PerAxis | None = None,
    pool_stride: PerAxis | None = None,
) -> _Array:
    """A layer on `[batch, channel, length]`, as `torch.nn.functional.conv1d`."""
    settings = (stride, padding, dilation, groups, activation, pooling, pool_size, pool_stride)
    return convolve(1, input, weight, bias, settings)


def conv2d(
    input: _Array,
    weight: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: _Activation = None,
    pooling: _Pooling = None,
    pool_size: PerAxis | None = None,
    pool_stride: PerAxis | None = None,
) -> _Array:
    """A layer on `[batch, channel, height, width]`, as `torch.nn.functional.conv2d`."""
    settings = (stride, padding, dilation, groups, activation, pooling, pool_size, pool_stride)
    return convolve(2, input, weight, bias, settings)


def conv3d(
    input: _Array,
    weight: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: _Activation = None,
    pooling: _Pooling = None,
    pool_size: PerAxis | None = None,
    pool_stride: PerAxis | None = None,
) -> _Array:
    """A layer on `[batch, channel, depth, height, width]`, as `torch.nn.functional.conv3d`."""
    settings = (stride, padding, dilation, groups, activation, pooling, pool_size, pool_stride)
    return convolve(3, input, weight, bias, settings)
