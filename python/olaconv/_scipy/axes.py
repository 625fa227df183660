"""Views arrays with any number of axes as the library's [batch, channel, 1 to 3 spatial axes].

An axis along which the filter slides is spatial. One that the filter lacks is a batch, and one
along which it changes is a channel. Axes merge where their strides allow, and any that are then
left over become a loop, so nothing is ever copied.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from .._problem.dtypes import INTEGERS, ITEM_SIZES
from .._problem.structs import MAX_AXES, Problem, Shape, Tensor, packed

_FEW_COLOURS = 16
_SMALL_ITEM = 128  # a batch item with fewer outputs than this does not fill a kernel's tiles


class Convolution(NamedTuple):
    """A convolution of two arrays with any number of axes."""

    operation: str
    shape: Shape  # of the output
    pad_before: Shape
    paired: Shape = ()  # axes along which each slice of the input has its own filter
    boundary: str = "constant"
    fill: complex = 0.0
    conjugate: bool = False
    skip_zero_taps: bool = False
    non_finite: str = "contain"
    skip_padding: bool = False
    missing_axes: Shape = ()  # axes that the weights lack
    separable: bool = False  # the weights are `Known` factors
    step: int = 1  # along every axis that the weights have, and so is
    upsampling: int = 1
    rounding: str = "truncate"  # of an integer result
    missing: float | None = None

    @property
    def is_plain(self) -> bool:
        """Whether each output is a sum of products of neighbouring samples with stored taps."""
        return not self.separable and self.step == self.upsampling == 1 and self.missing is None


class Axis(NamedTuple):
    length: int  # in the output
    x_stride: int
    w_stride: int
    y_stride: int
    samples: int
    taps: int = 1
    pad_before: int = 0
    step: int = 1
    upsampling: int = 1
    number: int | None = None  # of a spatial axis, among the arrays' axes

    @property
    def pad_after(self) -> int:
        read = (self.length - 1) * self.step + self.taps
        return read - (self.samples - 1) * self.upsampling - 1 - self.pad_before


_UNIT = Axis(1, 0, 0, 0, 1)


class Collapsed(NamedTuple):
    problem: Problem
    start: tuple[int, int, int]  # the offsets of the first run
    loops: list[Axis]
    spatial: list[Axis]

    def offsets(self) -> Iterator[tuple[int, int, int]]:
        """In bytes, into the input, the weights and the output, for each run of the problem."""
        tensors = self.problem.input, self.problem.filter, self.problem.output
        data, tap, result = (ITEM_SIZES[tensor.dtype] for tensor in tensors)
        for indices in itertools.product(*(range(axis.length) for axis in self.loops)):
            x, w, y = self.start
            for i, axis in zip(indices, self.loops, strict=True):
                x += i * axis.x_stride * data
                w += i * axis.w_stride * tap
                y += i * axis.y_stride * result
            yield x, w, y


def other_axes(chosen: Shape, rank: int) -> Shape:
    return tuple(axis for axis in range(rank) if axis not in chosen)


def _merged(axes: list[Axis]) -> list[Axis]:
    """Joins axes that are contiguous with each other in all three arrays. The longest is first."""
    runs: list[Axis] = []
    for axis in sorted(axes, key=lambda axis: abs(axis.y_stride)):
        if runs and axis[1:4] == tuple(stride * runs[-1].length for stride in runs[-1][1:4]):
            length = runs[-1].length * axis.length
            runs[-1] = runs[-1]._replace(length=length, samples=length)
        elif axis.length > 1:
            runs.append(axis)
    return sorted(runs, reverse=True)


def _sort_axes(
    convolution: Convolution, x: Tensor, w: Tensor, y: Tensor
) -> tuple[list[Axis], list[Axis], list[Axis], tuple[int, int, int]]:
    """The batch, channel and spatial axes, and where in the arrays they start."""
    batch, channel, spatial, x_offset, w_offset = [], [], [], 0, 0
    has_zeros = convolution.boundary == "constant" and convolution.fill == 0
    rates = convolution.step, convolution.upsampling
    for i, (length, pad) in enumerate(zip(y.shape, convolution.pad_before, strict=True)):
        axis = Axis(length, x.strides[i], w.strides[i], y.strides[i], x.shape[i])
        taps = w.shape[i]
        if taps == 1 and (rates == (1, 1) or i in convolution.missing_axes):
            x_offset -= pad * axis.x_stride  # with one tap, the pad is 0 or a crop
            batch.append(axis._replace(w_stride=0, samples=length))
        elif i in convolution.paired:
            channel.append(axis)
        elif axis.samples == 1 and has_zeros and convolution.is_plain:
            # Output n is the one sample times tap pad - n, counted from the end in a convolution.
            # So each output along this axis is a channel with a filter of its own.
            first, step = (taps - 1 - pad, 1) if convolution.operation == "convolve" else (pad, -1)
            w_offset += first * axis.w_stride
            channel.append(axis._replace(x_stride=0, w_stride=step * axis.w_stride))
        else:
            spatial.append(Axis(*axis[:5], taps, pad, *rates, i))
    start = (x_offset * ITEM_SIZES[x.dtype], w_offset * ITEM_SIZES[w.dtype], 0)
    return batch and _merged(batch), channel and _merged(channel), spatial, start


def is_peeled(w_shape: Shape) -> bool:
    """Whether weights of this shape may slide along more axes than the library has."""
    return len(w_shape) - w_shape.count(1) > MAX_AXES


def excess_axis(convolution: Convolution, x: Tensor, w: Tensor) -> int | None:
    """If the filter slides along more axes than the library has, the one with the fewest taps."""
    if len(w.shape) <= MAX_AXES or not convolution.is_plain:
        return None
    w, y = w.with_unit_axes(convolution.missing_axes), packed(x.dtype, convolution.shape)
    spatial = _sort_axes(convolution, x, w, y)[2]
    return min(spatial, key=lambda axis: axis.taps).number if len(spatial) > MAX_AXES else None


def _least_stride(axes: list[Axis]) -> int:
    return min((abs(axis.x_stride) for axis in axes), default=0)


def _colours(batches: list[Axis], spatial: list[Axis]) -> list[Axis]:
    """With no spatial axis left for a few interleaved colours, the CPU takes them as channels."""
    fastest = _least_stride(spatial)
    few = [axis for axis in batches if axis.length <= _FEW_COLOURS]
    return [axis for axis in few if 0 < abs(axis.x_stride) < fastest][:1]


def _place(batches: list[Axis], spatial: list[Axis]) -> tuple[Axis, list[Axis], list[Axis]]:
    """The library's batch, its spatial axes, and the batch axes that there is no place for.

    The kernels' inner loops run along spatial axes. So a batch axis with a smaller stride than
    those is passed as a spatial axis with one tap, while there is room. The one with the largest
    stride stays the batch, unless its items are small.
    """
    room = MAX_AXES - len(spatial)
    kept = sorted(batches[: room + 1], key=lambda axis: abs(axis.x_stride))
    item = math.prod(axis.length for axis in spatial + kept[:-1])
    is_outer = bool(kept and spatial) and abs(kept[-1].x_stride) > _least_stride(spatial)
    batch = kept.pop() if (is_outer and item >= _SMALL_ITEM) or len(kept) > room else _UNIT
    return batch, spatial + kept, batches[room + 1 :]


def collapse_axes(
    convolution: Convolution, x: Tensor, w: Tensor, y: Tensor, on_gpu: bool
) -> Collapsed:
    """None of the tensors may be empty."""
    w = w.with_unit_axes(convolution.missing_axes)
    batches, channels, spatial, start = _sort_axes(convolution, x, w, y)
    if len(spatial) > MAX_AXES:
        raise NotImplementedError(
            f"arrays of shapes {x.shape} and {w.shape} are convolved along {len(spatial)} axes; "
            "this function takes at most three axes"
        )

    batch, loops = _UNIT, channels[1:]
    if batches:
        if not (on_gpu or channels) and len(spatial) == MAX_AXES:
            channels = _colours(batches, spatial)
        batch, spatial, unplaced = _place(
            [axis for axis in batches if axis not in channels], spatial
        )
        loops = unplaced + loops
    spatial = sorted(spatial, key=lambda axis: -abs(axis.x_stride)) or [_UNIT]

    channel = channels[0] if channels else _UNIT
    groups = channel.length if channel.x_stride else 1  # 1 where all the filters read one input
    columns = list(zip(*spatial, strict=True))
    lengths, x_strides, w_strides, y_strides, samples, taps, pads, steps, upsampling, _ = columns
    problem = Problem(
        convolution.operation,
        Tensor(
            x.dtype,
            (batch.length, groups, *samples),
            (batch.x_stride, channel.x_stride, *x_strides),
        ),
        Tensor(w.dtype, (channel.length, 1, *taps), (channel.w_stride, 0, *w_strides)),
        Tensor(
            y.dtype,
            (batch.length, channel.length, *lengths),
            (batch.y_stride, channel.y_stride, *y_strides),
        ),
        on_gpu,
        groups,
        pad_before=pads,
        pad_after=tuple([axis.pad_after for axis in spatial]),
        step=steps,
        upsampling=upsampling,
        boundary=convolution.boundary,
        fill=convolution.fill,
        conjugate=convolution.conjugate,
        skip_zero_taps=convolution.skip_zero_taps,
        skip_padding=convolution.skip_padding,
        separable=convolution.separable,
        rounding=convolution.rounding if y.dtype in INTEGERS else "nearest",
        missing=convolution.missing,
    )
    return Collapsed(problem, start, loops, spatial)
