"""Chooses the types that give what `scipy.ndimage` gives.

SciPy sums in float64 and casts each result. The library does both inside its kernels for the types
that it loads and stores, so those need no wide copy. On a GPU, floats are summed in their own
precision, since float64 costs far more there; precision="fast" asks for that on the host.
"""

import math
from functools import partial

from .._execution.jobs import Job
from .._frameworks.base import Array, Framework, Signature
from .._problem.dtypes import (
    COMPLEX,
    FLOATING,
    HALVES,
    INTEGERS,
    SAMPLES,
    filter_dtype,
    floating,
    largest_magnitude,
    promote,
)
from .._problem.structs import Options
from . import floats, integers
from .axes import Convolution

# While the magnitudes of whole terms add up to less than these, every solver sums them exactly.
_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT64 = 2.0**22, 2.0**50


def make_job(
    framework: Framework,
    convolution: Convolution,
    y_dtype: str,
    x: Signature,
    w: Signature,
    options: Options,
) -> Job:
    """The job may use an output that it is given, or return another."""
    widens_floats = framework.gpu is None and options.precision != "fast"
    types = _types_for(x[0], w[0], y_dtype, widens_floats)
    # A GPU's FFT may give 4.99 for 5, which truncates to 4.
    direct = y_dtype in INTEGERS and (framework.gpu is not None or options.backend == "cuda")
    job = floats.job_in(framework, convolution, types, direct, x, w, options)
    if types.y != y_dtype:
        job = partial(_converting, framework, job, y_dtype)
    if x[0] not in INTEGERS or w[0] in COMPLEX:
        return job

    fill = convolution.fill.real
    is_stored = (types.x, types.y) == (x[0], y_dtype) and framework.gpu is None
    in_float32 = types._replace(w="float32")

    def on_integers(x: Array, w: Array, y: Array = None) -> Array:
        if not integers.are_whole(framework, x, w, fill):
            return job(x, w, y)
        bound = _bound(framework, types.x, w, fill) if is_stored else math.inf
        if bound >= _EXACT_IN_FLOAT64:
            return integers.convolve(framework, convolution, y_dtype, False, options, x, w)
        if bound < _EXACT_IN_FLOAT32 and y_dtype != "float64":
            return floats.convolve_in(framework, convolution, in_float32, direct, options, x, w, y)
        return job(x, w, y)

    return on_integers


def _types_for(x_dtype: str, w_dtype: str, y_dtype: str, widens_floats: bool) -> floats.Types:
    """An operand or a result that the library cannot load or store has the type of the sums."""
    sums = promote(floating(x_dtype), floating(y_dtype))
    if widens_floats and not {x_dtype, y_dtype} <= HALVES:
        sums = promote(sums, "float64")
    is_complex = x_dtype in COMPLEX or w_dtype in COMPLEX
    if not is_complex:
        sums = {"complex64": "float32", "complex128": "float64"}.get(sums, sums)

    def taken(dtype: str) -> str:
        return dtype if dtype in FLOATING | SAMPLES and (dtype in COMPLEX) == is_complex else sums

    return floats.Types(taken(x_dtype), filter_dtype(sums, w_dtype), taken(y_dtype))


def _converting(
    framework: Framework, job: Job, dtype: str, x: Array, w: Array, _: Array = None
) -> Array:
    y = job(x, w)
    return floats.convert(framework, _snapped(framework, y) if dtype in INTEGERS else y, dtype)


def _snapped(framework: Framework, y: Array) -> Array:
    """Makes whole those sums that are within rounding error of it, by the library's rule."""
    module = framework.module
    whole, slack = module.round(y), abs(y).clip(2.0**10, None) * 2.0**-40
    return module.where((y >= whole - slack) & (y <= whole + slack), whole, y)


def _bound(framework: Framework, x_dtype: str, w: Array, fill: float) -> float:
    """On the sum of the magnitudes of any output's terms."""
    largest = max(largest_magnitude(x_dtype), abs(fill))
    return largest * float(abs(framework.cast(w, "float64")).sum())
