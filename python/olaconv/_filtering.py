"""Runs the convolutions of `signal` and `ndimage`, in floating point or on exact integers."""

import math
from functools import partial

from ._axes import Filtering, fold
from ._cache import Recipe
from ._dtypes import INTEGERS, filter_dtype, largest_magnitude
from ._framework import Array, Framework, Signature
from ._jobs import Job, memoised
from ._options import Options, current_options
from ._problem import packed

# No sum exceeds B = max|x| * sum|w|. A float64 FFT errs by at most 128 * 2^-53 * B, as
# docs/accuracy.md has it, which rounding removes while it is under one half.
_EXACT_BY_FFT = 2.0**45
_EXACT_DIRECTLY = 2.0**53

# An FFT would save less than a call costs, and blur results that SciPy gives exactly.
_FEW_PRODUCTS = 2048


@memoised
def _job(
    framework: Framework,
    filtering: Filtering,
    x_signature: Signature,
    w_signature: Signature,
    options: Options,
    direct: bool,
) -> Job:
    """For operands that have the library's types already."""
    data, weights = framework.tensor_from(x_signature), framework.tensor_from(w_signature)
    shape, dtype, address = filtering.shape, data.dtype, framework.address
    folded = fold(filtering, data, weights, packed(dtype, shape), framework.gpu is not None)
    if options.algorithm == "auto" and options.solver is None:
        direct = direct or math.prod(shape) * math.prod(weights.shape) <= _FEW_PRODUCTS
    options = options._replace(
        algorithm="direct" if direct else options.algorithm, non_finite=filtering.non_finite
    )
    recipe = Recipe(framework, folded.problem, options)

    def job(x: Array, w: Array, y: Array = None) -> Array:
        if y is None:
            y = framework.empty(shape, dtype)
        data, weights, result = address(x), address(w), address(y)
        for x_offset, w_offset, y_offset in folded.offsets() if folded.loops else (folded.start,):
            recipe.run(data + x_offset, weights + w_offset, 0, result + y_offset)
        return y

    return job


def convolve(
    framework: Framework,
    filtering: Filtering,
    dtype: str,
    direct: bool,
    x: Array,
    w: Array,
    y: Array = None,
) -> Array:
    """Computes in `dtype`. An output that is given is contiguous and apart from the operands."""
    x = framework.cast(x, dtype)
    w = framework.cast(w, filter_dtype(dtype, framework.names[w.dtype]))
    signature = framework.signature
    return _job(framework, filtering, signature(x), signature(w), current_options(), direct)(
        x, w, y
    )


def prepare(
    framework: Framework,
    filtering: Filtering,
    dtype: str,
    direct: bool,
    x: Signature,
    w: Signature,
    options: Options,
) -> Job:
    """A job that does as `convolve` does."""
    if (x[0], w[0]) == (dtype, filter_dtype(dtype, w[0])):
        return _job(framework, filtering, x, w, options, direct)
    return partial(convolve, framework, filtering, dtype, direct)


def convolve_integers(
    framework: Framework, filtering: Filtering, x: Array, w: Array, direct: bool, or_round: bool
) -> Array:
    """Returns the exact sums of whole numbers, as float64.

    Where float64 cannot hold them it raises, unless `or_round` allows rounded ones.
    """
    fill = abs(filtering.fill)
    x_limit, w_limit = (largest_magnitude(framework.names[array.dtype]) for array in (x, w))
    bound = max(x_limit, fill) * w_limit * math.prod(w.shape)
    x, w = framework.cast(x, "float64"), framework.cast(w, "float64")
    if bound >= _EXACT_BY_FFT:  # the types leave it open, and only now must a GPU be waited for
        bound = max(-float(x.min()), float(x.max()), fill) * float(abs(w).sum())
    if bound >= _EXACT_DIRECTLY and not or_round:
        unsigned = filtering._replace(fill=fill)
        magnitudes = convolve(framework, unsigned, "float64", True, abs(x), abs(w))
        if (largest := float(magnitudes.max())) >= _EXACT_DIRECTLY:
            raise NotImplementedError(
                f"integer sums reach {largest:.3g}, and olaconv is exact only below 2**53; "
                "convert an array to float64 for a rounded result"
            )
    y = convolve(framework, filtering, "float64", direct or bound >= _EXACT_BY_FFT, x, w)
    return framework.module.round(y, out=y)


def convert(framework: Framework, y: Array, dtype: str) -> Array:
    """As C does on a CPU: fractions are dropped, and integers wrap round."""
    if dtype in INTEGERS:
        if dtype == "uint64":
            y = framework.module.where(y >= 2.0**63, y - 2.0**64, y)
        y = framework.cast(y, "int64")
    return framework.cast(y, dtype)
