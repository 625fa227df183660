"""Decides what becomes of a NaN or an infinity that lies over the zeros outside the other operand.

The library multiplies every tap by the padding, so one such tap spoils every output; and it never
multiplies a sample by anything but a tap. SciPy's functions have rules of their own, which do not
depend on which operand is the faster as the filter. So two corrections may follow a convolution:

    samples          . . a b c d e . .      the dots are padding
    outputs          E E v v v E E          for three taps

If the taps must not meet the padding, the edges E are computed again without it. If an operand must
meet it and has not, the outputs where one of its non-finite values does are set to NaN.

Neither correction changes a clean result, and neither reads a value on the host. So arrays on the
host skip them when they are clean, and those on a GPU always get them, without a wait.
"""

import cmath
import math
from typing import Any

import numpy as np

from . import _filtering
from ._axes import Filtering
from ._dtypes import COMPLEX, INTEGERS
from ._framework import Array, Framework
from ._jobs import Job
from ._modes import Role
from ._options import Options
from ._problem import Shape


def _along(axis: int, start: int, stop: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop))


class Corrections:
    """For one problem, whose `x` is the samples and whose `w` is the taps."""

    def __init__(
        self,
        framework: Framework,
        filtering: Filtering,
        dtype: str,
        direct: bool,
        options: Options,
        shapes: tuple[Shape, Shape],
    ) -> None:
        self.framework, self.filtering = framework, filtering
        self.dtype, self.direct = dtype, direct
        self.options = options._replace(solver=None)  # which may not serve the edges' shapes
        self.samples, self.taps = shapes
        # Where the output starts in the full convolution.
        self.starts = [k - 1 - pad for k, pad in zip(self.taps, filtering.pad_before, strict=True)]

    def around(self, job: Job, dtypes: tuple[str, str], meets: Role) -> Job:
        """Corrects a job, so that the zeros outside multiply only what `meets` names."""
        x_is_finite, w_is_finite = (dtype in INTEGERS for dtype in dtypes)
        # Along an axis of one sample, `fold` takes a slice of the taps and there is no padding.
        has_lone_axis = any(n == 1 < k for n, k in zip(self.samples, self.taps, strict=True))
        redoes_edges = meets != "taps" and not w_is_finite and max(self.taps) > 1
        marks_x = meets == "samples" and not x_is_finite
        marks_w = meets == "taps" and not w_is_finite and has_lone_axis
        if not (redoes_edges or marks_x or marks_w):
            return job
        on_gpu, corner = self.framework.gpu is not None, (0,) * len(self.taps)
        axes = zip(self.filtering.shape, self.samples, self.taps, strict=True)
        is_full = all(length == n + k - 1 for length, n, k in axes)
        # In the full mode, any sample or tap is a term somewhere in these rows of the output.
        rows = tuple(slice(None, None, step) for step in map(min, self.samples, self.taps))[:-1]

        def is_clean(operand: Array, y: Array) -> bool:
            isfinite = self.framework.module.isfinite
            return not on_gpu and bool(isfinite(y[rows] if is_full else operand).all())

        def has_clean_taps(w: Array, y: Array) -> bool:
            if on_gpu or has_lone_axis:
                return is_clean(w, y)
            return cmath.isfinite(y[corner].item())  # every tap is a term of every output

        def corrected(x: Array, w: Array) -> Array:
            y = job(x, w)
            if redoes_edges and not has_clean_taps(w, y):
                self._redo_edges(x, self._as_convolved(w), y)
            if marks_x and not is_clean(x, y):
                self._mark(x, self.taps, y)
            if marks_w and not is_clean(w, y):
                self._mark(self._as_convolved(w), self.samples, y)
            return y

        return corrected

    def _as_convolved(self, w: Array) -> Array:
        if self.filtering.operation == "convolve":
            return w
        return _filtering.reverse(self.framework, w, self.filtering.conjugate)

    def _redo_edges(self, x: Array, w: Array, y: Array) -> None:
        for axis, (samples, taps) in enumerate(zip(self.samples, self.taps, strict=True)):
            start, length, halo = self.starts[axis], self.filtering.shape[axis], taps - 1
            # The outputs from `head` up to `tail` have no padding under them.
            head, tail = min(halo - start, length), max(samples - start, 0)
            if head <= 0 and tail >= length:
                continue
            if samples <= 2 * halo:
                y[...] = self._without_padding(x, w, self.starts, self.filtering.shape)
                return
            # The edges have only the outermost samples as terms, so the middle is cut out.
            cut = samples - 2 * halo
            ends = [x[_along(axis, 0, halo)], x[_along(axis, samples - halo, samples)]]
            starts, shape = list(self.starts), list(self.filtering.shape)
            starts[axis], shape[axis] = 0, 3 * halo
            joined = self.framework.module.concatenate(
                [self.framework.cast(end, self.dtype) for end in ends], axis
            )
            edges = self._without_padding(joined, w, starts, tuple(shape))
            if head > 0:
                y[_along(axis, 0, head)] = edges[_along(axis, start, start + head)]
            if tail < length:
                wanted = _along(axis, start + tail - cut, start + length - cut)
                y[_along(axis, tail, length)] = edges[wanted]

    def _without_padding(self, x: Array, w: Array, starts: list[int], shape: Shape) -> Array:
        """A window on the full convolution, whose only terms are a sample times a tap.

        Only a filter meets the padding. So the non-finite taps are taken out, and are convolved as
        data with the samples as their filter.
        """

        def convolve(data: Array, taps: Array, direct: bool) -> Array:
            pads = tuple(k - 1 - start for k, start in zip(taps.shape, starts, strict=True))
            filtering = Filtering("convolve", shape, pads)
            return _filtering.convolve(
                self.framework, filtering, self.dtype, direct, self.options, data, taps
            )

        x, w = self.framework.cast(x, self.dtype), self.framework.cast(w, self.dtype)
        finite_taps = self._made_finite(w)
        y = convolve(x, finite_taps, self.direct)
        rest = convolve(w - finite_taps, self._made_finite(x), False)
        with np.errstate(invalid="ignore"):  # opposite infinities are meant to make a NaN
            y += rest
        return y

    def _made_finite(self, array: Array) -> Array:
        """An infinity becomes a tiny number of its sign, so that it times another is no NaN."""
        module = self.framework.module
        tiny = module.full_like(array, float(module.finfo(array.dtype).tiny))
        signed = tiny if self.dtype in COMPLEX else module.copysign(tiny, array)
        return module.where(module.isfinite(array), array, signed)

    def _mark(self, operand: Array, other: Shape, y: Array) -> None:
        """Sets to NaN the outputs at which a non-finite value lies outside the other operand."""
        framework, module, rank = self.framework, self.framework.module, len(other)
        is_spoilt = ~module.isfinite(framework.cast(operand, self.dtype))
        outside: Any = False
        for axis, (start, length) in enumerate(zip(self.starts, y.shape, strict=True)):
            others = tuple(each for each in range(rank) if each != axis)
            spoilt = is_spoilt.any(others) if others else is_spoilt
            # Value i lies inside at the outputs i to i + other - 1 of the full convolution.
            size, end = len(spoilt), start + length
            places = module.ones_like(framework.empty((max(size, end),), "int64")).cumsum(0) - 1
            first = ((places[:size] - end) * spoilt).min() + end  # `end` if there is none
            last = (places[:size] * spoilt).max()
            outputs = places[start:end].reshape(length, *[1] * (rank - 1 - axis))
            outside = outside | (outputs < last) | (outputs >= first + other[axis])
        y[...] = module.where(outside, module.full_like(y[(slice(1),) * rank], math.nan), y)
