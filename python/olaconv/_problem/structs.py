"""The library's structs as tuples, so that they hash and pickle."""

import math
from typing import NamedTuple

from .dtypes import COMPLEX, ITEM_SIZES

Shape = tuple[int, ...]

MAX_AXES = 3  # spatial ones


class Tensor(NamedTuple):
    dtype: str
    shape: Shape
    strides: Shape  # in elements

    def with_unit_axes(self, axes: Shape) -> "Tensor":
        """Inserts axes of length 1. `axes` ascend, and are numbered as in the result."""
        dtype, shape, strides = self
        for axis in axes:
            shape = (*shape[:axis], 1, *shape[axis:])
            strides = (*strides[:axis], 0, *strides[axis:])
        return Tensor(dtype, shape, strides)

    def span(self) -> range:
        """The bytes that it lies in, as offsets from its first element. It must not be empty."""
        lowest = highest = 0
        for size, step in zip(self.shape, self.strides, strict=True):
            if step < 0:
                lowest += (size - 1) * step
            else:
                highest += (size - 1) * step
        item = ITEM_SIZES[self.dtype]
        return range(lowest * item, (highest + 1) * item)


def packed(dtype: str, shape: Shape) -> Tensor:
    return Tensor(dtype, shape, tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))]))


class Problem(NamedTuple):
    operation: str
    input: Tensor
    filter: Tensor
    output: Tensor
    on_gpu: bool
    groups: int = 1
    step: Shape = ()
    dilation: Shape = ()
    pad_before: Shape = ()
    pad_after: Shape = ()
    boundary: str = "constant"
    fill: complex = 0.0
    conjugate: bool = False
    skip_zero_taps: bool = False
    has_bias: bool = False
    activation: str | None = None
    pooling: str | None = None
    pool_window: Shape = ()
    pool_step: Shape = ()
    skip_padding: bool = False
    upsampling: Shape = ()
    separable: bool = False
    rounding: str = "nearest"
    missing: float | None = None  # NaN, or a sample that is left out as well as NaN
    transposed: bool = False  # the filter is [in, out / groups, taps...]
    bias_dtype: str | None = None  # for that of the sums

    @property
    def output_channels(self) -> int:
        shape = self.filter.shape
        return shape[1] * self.groups if self.transposed else shape[0]

    @property
    def values(self) -> Tensor:
        """The weights as they are stored: the filter, or its factors one after another."""
        if not self.separable:
            return self.filter
        dtype, shape, _ = self.filter
        return packed(dtype, (*shape[:2], sum(shape[2:])))

    @property
    def sum_dtype(self) -> str:
        is_double = self.filter.dtype in ("float64", "complex128")
        if self.input.dtype in COMPLEX:
            return "complex128" if is_double else "complex64"
        return "float64" if is_double else "float32"


class Gradients(NamedTuple):
    """How the gradients of a problem's tensors lie in memory. None is one that is not wanted."""

    output: Tensor
    input: Tensor | None
    filter: Tensor | None
    bias: bool


class StreamingProblem(NamedTuple):
    operation: str
    filter: Tensor
    dtype: str
    on_gpu: bool
    block: int
    batch: int
    groups: int
    conjugate: bool
    step: int
    changes_filter: bool


class Options(NamedTuple):
    backend: str = "auto"
    algorithm: str = "auto"
    precision: str = "default"
    effort: str = "estimate"
    solver: str | None = None
    device: int | None = None
    threads: int | None = None
    workspace_limit: int | None = None
    device_memory_limit: int | None = None
    # Each function sets these for itself; `olaconv.options` does not take them.
    non_finite: str = "auto"
    filter_use: str = "many"
