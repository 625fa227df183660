"""Convolves along more axes than the library has, by peeling one off.

With w[k] for the filter's slice k along that axis, and the other axes convolved as usual,

    y[i] = sum over k of  (x * w[k])[i + k - pad]

Extending x along that axis commutes with convolving along the others, so the boundary is applied
to each x * w[k]. The slices may themselves have too many axes, and are then peeled again.
"""

from collections.abc import Callable

import numpy as np

from .._frameworks.base import Array, Framework
from .._problem.structs import Shape
from .axes import Convolution
from .extending import OUTSIDE, source_of

Convolve = Callable[[Convolution, Array, Array], Array]


def _runs(sources: Array) -> list[tuple[slice, int]]:
    """Stretches of outputs that read consecutive samples, each with its first sample."""
    is_outside = sources == OUTSIDE
    continues = np.where(is_outside[:-1], is_outside[1:], np.diff(sources) == 1)
    starts = [0, *(np.flatnonzero(~continues) + 1).tolist()]
    ends = [*starts[1:], len(sources)]
    return [(slice(a, b), int(sources[a])) for a, b in zip(starts, ends, strict=True)]


def _without(convolution: Convolution, axis: int, samples: int) -> Convolution:
    def with_item(values: Shape, value: int) -> Shape:
        return (*values[:axis], value, *values[axis + 1 :])

    return convolution._replace(
        shape=with_item(convolution.shape, samples),
        pad_before=with_item(convolution.pad_before, 0),
        missing_axes=tuple(sorted((*convolution.missing_axes, axis))),
    )


def _over_fill(framework: Framework, convolution: Convolution, w: Array) -> Array:
    """The sum where every sample is the fill."""
    terms = convolution.fill * (w.conj() if convolution.conjugate else w)
    if convolution.skip_zero_taps:
        terms = framework.module.where(w == 0, framework.module.zeros_like(terms), terms)
    return terms.sum()


def convolve(
    framework: Framework, convolution: Convolution, axis: int, inner: Convolve, x: Array, w: Array
) -> Array:
    """`inner` convolves the slices, and gives sums that are as precise as the weights."""
    w_axis = axis - sum(missing < axis for missing in convolution.missing_axes)
    samples, taps, before = x.shape[axis], w.shape[w_axis], (slice(None),) * axis
    rest = _without(convolution, axis, samples)
    outputs = np.arange(convolution.shape[axis]) - convolution.pad_before[axis]
    y = None
    for tap in range(taps):
        index = taps - 1 - tap if convolution.operation == "convolve" else tap
        part_of_w = w[(*(slice(None),) * w_axis, index)]
        part = inner(rest, x, part_of_w)
        if y is None:
            y = framework.empty(convolution.shape, framework.names[part.dtype])
            y[...] = 0
        with np.errstate(invalid="ignore", over="ignore"):  # as quiet as the library's own sums
            for run, first in _runs(source_of(outputs + tap, samples, convolution.boundary)):
                if first != OUTSIDE:
                    y[(*before, run)] += part[(*before, slice(first, first + run.stop - run.start))]
                elif not convolution.skip_padding:
                    y[(*before, run)] += _over_fill(framework, convolution, part_of_w)
        del part  # before the next is made
    return y
