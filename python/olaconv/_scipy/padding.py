"""Decides what becomes of a NaN or an infinity that lies over the zeros outside the other operand.

The library multiplies the padding by the taps or, with `skip_padding`, by nothing. SciPy's
functions have rules of their own, which do not depend on which operand is the faster as the filter.
Where one has the zeros meet an operand and the library has not, the outputs that its non-finite
values reach in that way are set to NaN afterwards.

None of this changes a clean result. So arrays on the host skip it when they are clean, and those on
a GPU, which cannot be read without a wait, always get it.
"""

import cmath
import math
from collections.abc import Callable
from typing import Any

from .._execution.jobs import Job
from .._frameworks.base import Array, Framework, Signature
from .._problem.dtypes import INTEGERS
from .._problem.structs import Options, Shape
from . import floats
from .axes import Filtering
from .modes import Role


def job_with_padding(
    framework: Framework,
    filtering: Filtering,
    options: Options,
    job_for: Callable[[Filtering, Options], Job],
    operands: tuple[Signature, Signature],
    meets: Role,
) -> Job:
    """A job on samples and taps, in which the zeros outside multiply only what `meets` names."""
    (x_dtype, samples, _), (w_dtype, taps, _) = operands
    # Along an axis of one sample, `fold` takes a slice of the taps and there is no padding.
    has_lone_axis = any(n == 1 < k for n, k in zip(samples, taps, strict=True))
    skips = meets != "taps" and w_dtype not in INTEGERS and max(taps) > 1
    marks_x = meets == "samples" and x_dtype not in INTEGERS
    marks_w = meets == "taps" and w_dtype not in INTEGERS and has_lone_axis
    on_gpu, corner = framework.gpu is not None, (0,) * len(taps)
    job = job_for(filtering._replace(skip_padding=skips and on_gpu), options)
    if not ((skips and not on_gpu) or marks_x or marks_w):
        return job

    axes = zip(filtering.shape, samples, taps, strict=True)
    is_full = all(length == n + k - 1 for length, n, k in axes)
    # In the full mode, any sample or tap is a term somewhere in these rows of the output.
    rows = tuple(slice(None, None, step) for step in map(min, samples, taps))[:-1]
    # Where the output starts in the full convolution.
    starts = [k - 1 - pad for k, pad in zip(taps, filtering.pad_before, strict=True)]

    def is_clean(operand: Array, y: Array) -> bool:
        return not on_gpu and bool(framework.module.isfinite(y[rows] if is_full else operand).all())

    def has_clean_taps(w: Array, y: Array) -> bool:
        if has_lone_axis:
            return is_clean(w, y)
        return cmath.isfinite(y[corner].item())  # every tap is a term of every output

    def corrected(x: Array, w: Array) -> Array:
        y = job(x, w)
        if skips and not on_gpu and not has_clean_taps(w, y):
            on_cpu = options._replace(backend="cpu", device=None, solver=None)
            y = job_for(filtering._replace(skip_padding=True), on_cpu)(x, w)
        if marks_x and not is_clean(x, y):
            _mark(framework, x, taps, starts, y)
        if marks_w and not is_clean(w, y):
            is_reversed = filtering.operation == "correlate"
            convolved = floats.reverse(framework, w, False) if is_reversed else w
            _mark(framework, convolved, samples, starts, y)
        return y

    return corrected


def _mark(framework: Framework, operand: Array, other: Shape, starts: list[int], y: Array) -> None:
    """Sets to NaN the outputs at which a non-finite value lies outside the other operand."""
    module, rank = framework.module, len(other)
    is_spoilt = ~module.isfinite(operand)
    outside: Any = False
    for axis, (start, length) in enumerate(zip(starts, y.shape, strict=True)):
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
