"""The convolutions of `torch.nn.functional`, for PyTorch, NumPy and CuPy arrays.

On tensors they are PyTorch operators, which can be differentiated, compiled and exported.

`padding_mode` is that of PyTorch's modules. An epilogue may follow the bias, in the same call:
`activation="relu"`, `"silu"`, `"gelu"` or `"gelu_tanh"`, and then `pooling="max"` or `"average"`
over whole windows of `pool_size`, `pool_stride` apart. That defaults to the size.

The modules and `convert` import PyTorch when they are first named.
"""

import importlib
import sys
from typing import Any, Literal, TypeVar

import numpy as np

from ._frameworks.arrays import framework_of, to_framework
from ._frameworks.base import Array
from ._layers import forward, rules
from ._layers.arguments import PerAxis
from ._layers.forward import Arguments
from ._layers.rules import Padding, Rule

__all__ = [
    "causal_conv1d",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "register_operators",
]
_IN_MODULES = (
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "convert",
)

_Array = TypeVar("_Array")
_PaddingMode = Literal["zeros", "reflect", "replicate", "circular"]
_Activation = Literal["relu", "silu", "gelu", "gelu_tanh"] | None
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
    padding_mode: _PaddingMode = "zeros",
    activation: _Activation = None,
    pooling: _Pooling = None,
    pool_size: PerAxis | None = None,
    pool_stride: PerAxis | None = None,
) -> _Array:
    """A layer on `[batch, channel, length]`, as `torch.nn.functional.conv1d`."""
    settings = 1, stride, padding, dilation, groups, padding_mode
    epilogue = activation, pooling, pool_size, pool_stride
    return _layer(input, weight, bias, rules.ordinary, settings, epilogue)


def conv2d(
    input: _Array,
    weight: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    padding_mode: _PaddingMode = "zeros",
    activation: _Activation = None,
    pooling: _Pooling = None,
    pool_size: PerAxis | None = None,
    pool_stride: PerAxis | None = None,
) -> _Array:
    """A layer on `[batch, channel, height, width]`, as `torch.nn.functional.conv2d`."""
    settings = 2, stride, padding, dilation, groups, padding_mode
    epilogue = activation, pooling, pool_size, pool_stride
    return _layer(input, weight, bias, rules.ordinary, settings, epilogue)


def conv3d(
    input: _Array,
    weight: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    padding_mode: _PaddingMode = "zeros",
    activation: _Activation = None,
    pooling: _Pooling = None,
    pool_size: PerAxis | None = None,
    pool_stride: PerAxis | None = None,
) -> _Array:
    """A layer on `[batch, channel, depth, height, width]`, as `torch.nn.functional.conv3d`."""
    settings = 3, stride, padding, dilation, groups, padding_mode
    epilogue = activation, pooling, pool_size, pool_stride
    return _layer(input, weight, bias, rules.ordinary, settings, epilogue)


def conv_transpose1d(
    input: _Array,
    weight: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> _Array:
    """The transpose of `conv1d`, as `torch.nn.functional.conv_transpose1d`."""
    settings = 1, stride, padding, output_padding, groups, dilation
    return _layer(input, weight, bias, rules.transposed, settings)


def conv_transpose2d(
    input: _Array,
    weight: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> _Array:
    """The transpose of `conv2d`, as `torch.nn.functional.conv_transpose2d`."""
    settings = 2, stride, padding, output_padding, groups, dilation
    return _layer(input, weight, bias, rules.transposed, settings)


def conv_transpose3d(
    input: _Array,
    weight: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> _Array:
    """The transpose of `conv3d`, as `torch.nn.functional.conv_transpose3d`."""
    settings = 3, stride, padding, output_padding, groups, dilation
    return _layer(input, weight, bias, rules.transposed, settings)


def causal_conv1d(
    x: _Array,
    weight: Array,
    bias: Array | None = None,
    *,
    activation: _Activation | Literal["swish"] = None,
) -> _Array:
    """Filters each channel of `[batch, channel, length]` by its row of `[channel, taps]`.

    The last tap meets the present sample, and zeros come before the first. The length is kept.
    As in Mamba's function of this name, "swish" is another word for "silu".
    """
    weight = weight if hasattr(weight, "ndim") else np.asarray(weight)
    if weight.ndim != 2:
        raise ValueError(f"weight has {weight.ndim} axes; it must have 2, for channels and taps")
    epilogue = ("silu" if activation == "swish" else activation,)
    return _layer(x, weight[:, None], bias, rules.causal, (), epilogue)


def register_operators() -> None:
    """Defines `torch.ops.olaconv`, as the first call on a tensor does.

    A process needs this only to load an exported program before it has made such a call.
    """
    from . import _operators  # noqa: F401


def _layer(
    input: _Array, weight: Any, bias: Any, rule: Rule, settings: Arguments, epilogue: Arguments = ()
) -> _Array:
    y: _Array
    if "torch" in sys.modules and isinstance(input, getattr(sys.modules["torch"], "Tensor", ())):
        from ._operators.layers import convolve

        y = convolve(input, weight, bias, rule, settings, epilogue)
        return y
    framework = framework_of(input)
    x, w = framework.as_array(input), to_framework(framework, weight)
    b = None if bias is None else to_framework(framework, bias)
    signatures = forward.signatures_of(framework, x, w, b)
    y = framework.call(
        forward.job_by_rule(framework, signatures, rule, settings, epilogue), x, w, b
    )
    return y


def __getattr__(name: str) -> Any:
    if name not in _IN_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module("olaconv._modules"), name)
    return value
