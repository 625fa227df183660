"""Runs the convolutions of `signal` and `ndimage`, in floating point."""

import math
from functools import partial
from typing import NamedTuple

from .._execution.jobs import Job, memoised
from .._execution.separating import convolution_for
from .._frameworks.base import Array, Framework, Signature
from .._problem.dtypes import COMPLEX, INTEGERS, filter_dtype
from .._problem.structs import Options, packed
from .axes import Convolution, collapse_axes

# Up to this many multiplications, an FFT would save less time than the call itself takes, and would
# add rounding error to results that SciPy gives exactly.
_MOST_PRODUCTS_FORCED_DIRECT = 2048


class Types(NamedTuple):
    """Those that the library is given. The sums are as precise as the weights."""

    x: str
    w: str
    y: str


@memoised
def _job(
    framework: Framework,
    convolution: Convolution,
    x_signature: Signature,
    w_signature: Signature,
    dtype: str,
    options: Options,
    direct: bool,
) -> Job:
    """For operands that have the library's types already, and a result of `dtype`."""
    data, weights = framework.tensor_from(x_signature), framework.tensor_from(w_signature)
    shape, address = convolution.shape, framework.address
    collapsed = collapse_axes(
        convolution, data, weights, packed(dtype, shape), framework.gpu is not None
    )
    if options.algorithm == "auto" and options.solver is None:
        direct = (
            direct or math.prod(shape) * math.prod(weights.shape) <= _MOST_PRODUCTS_FORCED_DIRECT
        )
    options = options._replace(
        algorithm="direct" if direct else options.algorithm, non_finite=convolution.non_finite
    )
    cached = convolution_for(framework, collapsed.problem, options)

    def job(x: Array, w: Array, y: Array = None) -> Array:
        if y is None:
            y = framework.empty(shape, dtype)
        data, weights, result = address(x), address(w), address(y)
        for x_offset, w_offset, y_offset in (
            collapsed.offsets() if collapsed.loops else (collapsed.start,)
        ):
            cached.run(data + x_offset, weights + w_offset, 0, result + y_offset)
        return y

    return job


def convolve_in(
    framework: Framework,
    convolution: Convolution,
    types: Types,
    direct: bool,
    options: Options,
    x: Array,
    w: Array,
    y: Array = None,
) -> Array:
    """An output that is given is contiguous and apart from the operands."""
    x, w = framework.cast(x, types.x), framework.cast(w, types.w)
    signatures = framework.signature(x), framework.signature(w)
    return _job(framework, convolution, *signatures, types.y, options, direct)(x, w, y)


def job_in(
    framework: Framework,
    convolution: Convolution,
    types: Types,
    direct: bool,
    x: Signature,
    w: Signature,
    options: Options,
) -> Job:
    """A job that does as `convolve_in` does, and skips its conversions if none is needed."""
    if (x[0], w[0]) == (types.x, types.w):
        return _job(framework, convolution, x, w, types.y, options, direct)
    return partial(convolve_in, framework, convolution, types, direct, options)


def all_in(dtype: str, w_dtype: str) -> Types:
    """For computing in one type."""
    return Types(dtype, filter_dtype(dtype, w_dtype), dtype)


def reverse(framework: Framework, w: Array, conjugates: bool) -> Array:
    """The weights whose convolution is the correlation with these."""
    dtype = framework.names[w.dtype]
    if dtype in ("uint16", "uint32", "uint64"):  # which PyTorch cannot flip
        return framework.cast(reverse(framework, framework.cast(w, "int64"), False), dtype)
    w = framework.module.flip(w, tuple(range(w.ndim)))
    return framework.as_array(w.conj()) if conjugates and dtype in COMPLEX else w


def convert(framework: Framework, y: Array, dtype: str) -> Array:
    """As C does on a CPU: fractions are dropped, and integers wrap round."""
    if dtype in INTEGERS:
        if dtype == "uint64":
            y = framework.module.where(y >= 2.0**63, y - 2.0**64, y)
        y = framework.cast(y, "int64")
    return framework.cast(y, dtype)
