"""Decides what becomes of a NaN or an infinity that lies over the zeros outside the other operand.

The library multiplies the padding by the taps or, with `skip_padding`, by nothing. SciPy's
functions have rules of their own, which do not depend on which operand is the faster as the filter.
Where one multiplies an operand by the zeros and the library has not, the outputs that its
non-finite values reach in that way are set to NaN afterwards.

None of this matters if the operands are finite. Arrays on the host are checked for that first.
Those on a GPU cannot be read without a wait, so they always get the correction.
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
from .axes import Convolution
from .modes import Role


def job_with_padding(
    framework: Framework,
    convolution: Convolution,
    options: Options,
    job_for: Callable[[Convolution, Options], Job],
    operands: tuple[Signature, Signature],
    times_padding: Role,
) -> Job:
    """A job on samples and taps, of which only `times_padding` is multiplied by the padding."""
    (x_dtype, samples, _), (w_dtype, taps, _) = operands
    # Along an axis of one sample, `collapse_axes` slices the taps and uses no padding.
    has_single_sample_axis = any(n == 1 < k for n, k in zip(samples, taps, strict=True))
    skips = times_padding != "taps" and w_dtype not in INTEGERS and max(taps) > 1
    corrects_x = times_padding == "samples" and x_dtype not in INTEGERS
    corrects_w = times_padding == "taps" and w_dtype not in INTEGERS and has_single_sample_axis
    on_gpu, corner = framework.gpu is not None, (0,) * len(taps)
    job = job_for(
        convolution._replace(skip_padding=True) if skips and on_gpu else convolution, options
    )
    if not ((skips and not on_gpu) or corrects_x or corrects_w):
        return job

    axes = zip(convolution.shape, samples, taps, strict=True)
    is_full = all(length == n + k - 1 for length, n, k in axes)
    # In the full mode, any sample or tap is a term somewhere in these rows of the output.
    rows = tuple(slice(None, None, step) for step in map(min, samples, taps))[:-1]
    # Where the output starts in the full convolution.
    starts = [k - 1 - pad for k, pad in zip(taps, convolution.pad_before, strict=True)]

    def is_finite(operand: Array, y: Array) -> bool:
        """False if it is not known to be."""
        return not on_gpu and bool(framework.module.isfinite(y[rows] if is_full else operand).all())

    def has_finite_taps(w: Array, y: Array) -> bool:
        if has_single_sample_axis:
            return is_finite(w, y)
        return cmath.isfinite(y[corner].item())  # every tap is a term of every output

    def corrected(x: Array, w: Array) -> Array:
        y = job(x, w)
        if skips and not on_gpu and not has_finite_taps(w, y):
            on_cpu = options._replace(backend="cpu", device=None, solver=None)
            y = job_for(convolution._replace(skip_padding=True), on_cpu)(x, w)
        if corrects_x and not is_finite(x, y):
            _set_nan_outside(framework, x, taps, starts, y)
        if corrects_w and not is_finite(w, y):
            is_reversed = convolution.operation == "correlate"
            convolved = floats.reverse(framework, w, False) if is_reversed else w
            _set_nan_outside(framework, convolved, samples, starts, y)
        return y

    return corrected


def _set_nan_outside(
    framework: Framework, operand: Array, other: Shape, starts: list[int], y: Array
) -> None:
    """Sets to NaN the outputs at which a non-finite value lies outside the other operand."""
    module, rank = framework.module, len(other)
    is_non_finite = ~module.isfinite(operand)
    outside: Any = False
    for axis, (start, length) in enumerate(zip(starts, y.shape, strict=True)):
        others = tuple(each for each in range(rank) if each != axis)
        non_finite = is_non_finite.any(others) if others else is_non_finite
        # Value i lies inside at the outputs i to i + other - 1 of the full convolution.
        size, end = len(non_finite), start + length
        places = module.ones_like(framework.empty((max(size, end),), "int64")).cumsum(0) - 1
        first = ((places[:size] - end) * non_finite).min() + end  # `end` if there is none
        last = (places[:size] * non_finite).max()
        outputs = places[start:end].reshape(length, *[1] * (rank - 1 - axis))
        outside = outside | (outputs < last) | (outputs >= first + other[axis])
    y[...] = module.where(outside, module.full_like(y[(slice(1),) * rank], math.nan), y)
