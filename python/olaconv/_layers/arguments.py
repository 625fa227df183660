"""Checks and converts the arguments that `nn`, `Plan` and `Streaming` have in common."""

import operator
from collections.abc import Iterable
from typing import Any

from .._frameworks.arrays import to_framework
from .._frameworks.base import Array, Framework
from .._problem.dtypes import FLOATING, bias_dtype, filter_dtype, sum_dtype
from .._problem.structs import Shape, Tensor

PerAxis = int | Iterable[int]


def at_least(lowest: int, name: str, value: Any) -> int:
    """The library reads 0 as a default, which a user's 0 must not become."""
    try:
        # To torch.compile a dynamic size is an int too, and `index` would fix its value.
        integer = value if type(value) is int else operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if integer < lowest:
        raise ValueError(f"{name} must be at least {lowest}, not {integer}")
    return integer


def per_axis(name: str, value: PerAxis, axes: int, lowest: int = 1) -> Shape:
    """One value serves every axis."""
    values = tuple(value) if isinstance(value, Iterable) else (value,)
    if len(values) not in (1, axes):
        raise ValueError(f"{name} has {len(values)} values for {axes} axes")
    return tuple(at_least(lowest, name, each) for each in values) * (axes // len(values))


def pool_settings(
    pooling: str | None, size: PerAxis | None, stride: PerAxis | None, axes: int
) -> tuple[Shape, Shape]:
    if pooling is None:
        if size is not None or stride is not None:
            raise ValueError("pool_size or pool_stride is set, but pooling is None")
        return (), ()
    if size is None:
        raise ValueError(f"pooling is {pooling!r}, so pool_size must be set")
    window = per_axis("pool_size", size, axes)
    return window, window if stride is None else per_axis("pool_stride", stride, axes)


def data_dtype(dtype: str) -> str:
    if dtype not in FLOATING:
        raise NotImplementedError(
            f"the input is {dtype}; only olaconv.signal and olaconv.ndimage take integers"
        )
    return dtype


def as_weights(framework: Framework, weights: Any, dtype: str) -> Array:
    w = to_framework(framework, weights)
    return framework.cast(w, filter_dtype(dtype, framework.names[w.dtype]))


def is_plain_bias(bias: Tensor, dtype: str, channels: int) -> bool:
    """Whether the library can read it as it is."""
    is_packed = bias.strides == (1,) or channels <= 1
    return bias.dtype == bias_dtype(dtype, bias.dtype) and bias.shape == (channels,) and is_packed


def check_bias(bias: Tensor, dtype: str, channels: int) -> None:
    if bias.shape != (channels,):
        raise ValueError(f"bias has the shape {bias.shape}; it must have {(channels,)}")
    filter_dtype(dtype, bias.dtype)  # refuses a complex one on real data


def as_bias(framework: Framework, bias: Any, dtype: str, channels: int) -> Array:
    b = to_framework(framework, bias)
    check_bias(framework.tensor(b), dtype, channels)
    b = framework.cast(b, sum_dtype(dtype))
    return b if is_plain_bias(framework.tensor(b), dtype, channels) else framework.copy(b)
