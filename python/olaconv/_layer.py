"""Problems with channels, steps and an epilogue, as `nn` and `Plan` state them."""

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import _olaconv
from ._arrays import adopt
from ._dtypes import FLOATING, filter_dtype, widened
from ._framework import Array, Framework
from ._problem import Problem, Shape, Tensor, packed

PerAxis = int | Iterable[int]


def at_least(lowest: int, name: str, value: Any) -> int:
    """The library reads 0 as a default, which a user's 0 must not become."""
    try:
        integer = operator.index(value)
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


def adopt_weights(framework: Framework, weights: Any, dtype: str) -> Array:
    w = adopt(framework, weights)
    return framework.cast(w, filter_dtype(dtype, framework.names[w.dtype]))


def is_plain_bias(bias: Tensor, dtype: str, channels: int) -> bool:
    """Whether the library can read it as it is."""
    is_packed = bias.strides == (1,) or channels <= 1
    return bias.dtype == widened(dtype) and bias.shape == (channels,) and is_packed


def adopt_bias(framework: Framework, bias: Any, dtype: str, channels: int) -> Array:
    b = adopt(framework, bias)
    if b.shape != (channels,):
        raise ValueError(f"bias has the shape {tuple(b.shape)}; it must have {(channels,)}")
    filter_dtype(dtype, framework.names[b.dtype])  # refuses a complex one on real data
    b = framework.cast(b, widened(dtype))
    return b if is_plain_bias(framework.tensor(b), dtype, channels) else framework.copy(b)


class Layer(NamedTuple):
    """A problem whose data may lack the batch axis or the channel axis."""

    problem: Problem
    absent: Shape  # those axes
    shape: Shape  # of the user's output
    channel_axis: int | None  # in that output, if the channels are to be last in memory

    def _stored_shape(self, axis: int) -> Shape:
        return (*self.shape[:axis], *self.shape[axis + 1 :], self.shape[axis])

    def empty_output(self, framework: Framework) -> Array:
        dtype, axis = self.problem.input.dtype, self.channel_axis
        if axis is None:
            return framework.empty(self.shape, dtype)
        return framework.module.moveaxis(framework.empty(self._stored_shape(axis), dtype), -1, axis)

    def output_tensor(self) -> Tensor:
        """Describes what empty_output returns."""
        dtype, axis = self.problem.input.dtype, self.channel_axis
        if axis is None:
            return packed(dtype, self.shape)
        *others, channels = packed(dtype, self._stored_shape(axis)).strides
        return Tensor(dtype, self.shape, (*others[:axis], channels, *others[axis:]))

    def between(self, x: Tensor, y: Tensor) -> Problem:
        """The problem for a user's arrays."""
        x, y = x.with_unit_axes(self.absent), y.with_unit_axes(self.absent)
        return self.problem._replace(input=x, output=y)


def lay_out(problem: Problem, mode: str | None, has_channels: bool) -> Layer:
    """Completes a problem whose input and filter are as a user has them."""
    x, w = problem.input, problem.filter
    unbatched = len(w.shape) - has_channels
    if len(x.shape) - unbatched not in (0, 1):
        raise ValueError(
            f"the input has the shape {x.shape}; for weights of shape {w.shape} it must have "
            f"{unbatched} axes, or {unbatched + 1} with a batch"
        )
    absent = (0,) * (len(x.shape) == unbatched) + (1,) * (not has_channels)
    x, w = x.with_unit_axes(absent), w.with_unit_axes(() if has_channels else (0, 1))
    problem = problem._replace(input=x, filter=w, output=x)
    before, after, shape = _olaconv.measure(problem, mode)

    # Interleaved channels stay interleaved.
    steps = [abs(step) for size, step in zip(x.shape[2:], x.strides[2:], strict=True) if size > 1]
    is_last = x.shape[1] > 1 and bool(steps) and 0 < abs(x.strides[1]) < min(steps)
    return Layer(
        problem._replace(pad_before=before, pad_after=after),
        absent,
        tuple(size for axis, size in enumerate(shape) if axis not in absent),
        1 - len(absent) if is_last else None,
    )
