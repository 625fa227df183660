"""The convolutions of `scipy.signal`, for NumPy, PyTorch and CuPy arrays.

A result is of the same kind as the operands and on the same device. Where SciPy's tests read an
error's text, it is kept.
"""

import math
import operator
import warnings
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ._execution.jobs import Job, memoised, one_operand, run, run_on, two_operands
from ._frameworks.base import Array, Framework, Signature
from ._problem.dtypes import COMPLEX, INTEGERS, promote, sum_dtype
from ._problem.structs import Options, Shape
from ._scipy import boxes, floats, integers, resampling
from ._scipy.axes import Convolution, is_peeled
from ._scipy.modes import Role, along_chosen_axes, along_every_axis, operand_times_padding
from ._scipy.padding import job_with_padding

__all__ = [
    "convolve",
    "convolve2d",
    "correlate",
    "correlate2d",
    "correlation_lags",
    "fftconvolve",
    "oaconvolve",
    "resample_poly",
    "upfirdn",
]

_Mode = Literal["full", "valid", "same"]
_Method = Literal["auto", "direct", "fft"]
_Boundary = Literal["fill", "pad", "wrap", "circular", "symm", "symmetric"]

_BOUNDARIES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}


def convolve(
    in1: ArrayLike, in2: ArrayLike, mode: _Mode = "full", method: _Method = "auto"
) -> Array:
    """Convolves two arrays, as `scipy.signal.convolve` does.

    `method="direct"` forces direct sums. With the others the planner takes the faster algorithm.
    Unless the method is "fft", a NaN reaches only the outputs that it is a term of.
    """
    return run(_by_method, in1, in2, "convolve", mode, method)


def correlate(
    in1: ArrayLike, in2: ArrayLike, mode: _Mode = "full", method: _Method = "auto"
) -> Array:
    """Correlates `in1` with the conjugate of `in2`, as `scipy.signal.correlate` does.

    The methods are those of `convolve`.
    """
    return run(_by_method, in1, in2, "correlate", mode, method)


def fftconvolve(
    in1: ArrayLike, in2: ArrayLike, mode: _Mode = "full", axes: int | Iterable[int] | None = None
) -> Array:
    """Convolves along `axes` and broadcasts along the rest, as `scipy.signal.fftconvolve` does.

    The planner takes the faster algorithm, which for a small filter is not an FFT.
    """
    return run(_along_axes, in1, in2, mode, axes)


def oaconvolve(
    in1: ArrayLike, in2: ArrayLike, mode: _Mode = "full", axes: int | Iterable[int] | None = None
) -> Array:
    """Stands in for `scipy.signal.oaconvolve`. It is `fftconvolve`, which already uses blocks."""
    return run(_along_axes, in1, in2, mode, axes)


def convolve2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: _Mode = "full",
    boundary: _Boundary = "fill",
    fillvalue: ArrayLike = 0,
) -> Array:
    """Convolves two matrices, extending the first, as `scipy.signal.convolve2d` does."""
    return run(_with_boundary, in1, in2, "convolve", mode, boundary, fillvalue)


def correlate2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: _Mode = "full",
    boundary: _Boundary = "fill",
    fillvalue: ArrayLike = 0,
) -> Array:
    """Correlates `in1` with the conjugate of `in2`, as `scipy.signal.correlate2d` does."""
    return run(_with_boundary, in1, in2, "correlate", mode, boundary, fillvalue)


def correlation_lags(in1_len: int, in2_len: int, mode: _Mode = "full") -> Array:
    """The lag of each output of `correlate`, as `scipy.signal.correlation_lags` gives.

    It is a NumPy array.
    """
    excess, middle = in1_len - in2_len, (in1_len + in2_len - 1) // 2 - (in2_len - 1)
    ranges = {
        "full": (1 - in2_len, in1_len),
        "same": (middle - in1_len // 2, middle + (in1_len + 1) // 2),
        "valid": (min(excess, 0), max(excess, 0) + 1),
    }
    if mode not in ranges:
        raise ValueError(f"Mode {mode} is invalid; it must be 'full', 'same' or 'valid'")
    return np.arange(*ranges[mode])


def upfirdn(
    h: ArrayLike,
    x: ArrayLike,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: complex = 0,
) -> Array:
    """Upsamples, filters by `h` and downsamples, as `scipy.signal.upfirdn` does.

    No zero is stored or multiplied, and no output is computed that is not kept.
    """
    return run_on(resampling.upfirdn_job, two_operands(x, h), up, down, axis, mode, cval)


def resample_poly(
    x: ArrayLike,
    up: int,
    down: int,
    axis: int = 0,
    window: Any = ("kaiser", 5.0),
    padtype: str = "constant",
    cval: complex | None = None,
) -> Array:
    """Changes the rate by `up / down`, as `scipy.signal.resample_poly` does.

    `window` is the filter's taps, or the window to design them with. Any but Kaiser's needs SciPy.
    """
    settings = up, down, axis, padtype, cval
    if isinstance(window, list) or getattr(window, "ndim", 0) > 0:
        return run_on(resampling.job_with_taps, two_operands(x, window), *settings)
    return run_on(resampling.job_with_window, one_operand(x), window, *settings)


@memoised
def _by_method(
    framework: Framework,
    x: Signature,
    w: Signature,
    options: Options,
    operation: str,
    mode: str,
    method: str,
) -> Job:
    (x_dtype, x_shape, _), (w_dtype, w_shape, _) = x, w
    _check_ranks(x_shape, w_shape)
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f"method is {method!r}; it must be 'auto', 'direct' or 'fft'")
    convolution, swaps = along_every_axis(operation, x_shape, w_shape, mode)
    dtype = promote(x_dtype, w_dtype)
    if 0 in x_shape and len(x_shape) > 1 and mode == "same":
        return lambda *_: framework.empty(convolution.shape, dtype)
    if 0 in x_shape or 0 in w_shape:
        raise ValueError(f"{'in1' if 0 in x_shape else 'in2'} cannot be empty")
    if method == "fft":
        convolution = convolution._replace(non_finite="spread")
    times_padding = (
        None
        if method == "fft" or mode == "valid"
        else operand_times_padding(x_shape, mode, swaps, False)
    )
    job = _job(
        framework, x, w, options, convolution, swaps, dtype, times_padding, method == "direct"
    )

    def warning_job(x: Array, w: Array) -> Array:
        y = job(x, w)
        if not framework.module.isfinite(y).all():
            warnings.warn(
                "Use of fft convolution may have spread a NaN or an infinity; "
                "the other methods keep them in place",
                RuntimeWarning,
                stacklevel=5,
            )
        return y

    return warning_job if method == "fft" and framework.gpu is None else job


@memoised
def _along_axes(
    framework: Framework,
    x: Signature,
    w: Signature,
    options: Options,
    mode: str,
    axes: int | Shape | None,
) -> Job:
    (x_dtype, x_shape, _), (w_dtype, w_shape, _) = x, w
    _check_ranks(x_shape, w_shape)
    if 0 in x_shape or 0 in w_shape:
        return lambda *_: framework.empty((0,), "float64")
    chosen = _chosen_axes(axes, len(x_shape)) if x_shape else ()
    convolution, swaps, slides = along_chosen_axes(x_shape, w_shape, mode, chosen)
    dtype = promote(sum_dtype(x_dtype), sum_dtype(w_dtype)) if slides else promote(x_dtype, w_dtype)
    return _job(framework, x, w, options, convolution, swaps, dtype)


@memoised
def _with_boundary(
    framework: Framework,
    x: Signature,
    w: Signature,
    options: Options,
    operation: str,
    mode: str,
    boundary: str,
    fillvalue: ArrayLike,
) -> Job:
    (x_dtype, x_shape, _), (w_dtype, w_shape, _) = x, w
    if len(x_shape) != 2 or len(w_shape) != 2:
        raise ValueError(
            f"{operation}2d takes 2-D arrays, and these are {len(x_shape)}-D and {len(w_shape)}-D"
        )
    if boundary not in _BOUNDARIES:
        raise ValueError(f"boundary is {boundary!r}; it must be 'fill', 'wrap' or 'symm'")
    dtype, boundary = promote(x_dtype, w_dtype), _BOUNDARIES[boundary]
    fill = _fill(fillvalue, dtype) if boundary == "constant" else 0.0
    convolution, swaps = along_every_axis(
        operation, x_shape, w_shape, mode, boundary, fill, is_2d=True
    )

    def only_fill(_: Array, w: Array) -> Array:
        y = framework.empty(convolution.shape, dtype)
        if dtype in INTEGERS:
            terms = framework.cast(w, "int64") * integers.wrapped(int(fill.real))
            y[...] = framework.cast(terms.sum(), dtype)
        else:
            y[...] = fill * (w.conj() if convolution.conjugate else w).sum()
        return y

    if 0 in x_shape or 0 in w_shape:
        return only_fill
    has_zeros = mode != "valid" and boundary == "constant" and fill == 0
    times_padding = operand_times_padding(x_shape, mode, swaps, True) if has_zeros else None
    return _job(framework, x, w, options, convolution, swaps, dtype, times_padding)


def _job(
    framework: Framework,
    x: Signature,
    w: Signature,
    options: Options,
    convolution: Convolution,
    swaps: bool,
    dtype: str,
    times_padding: Role | None = None,
    direct: bool = False,
) -> Job:
    """`times_padding` is the operand that SciPy multiplies by the zeros outside the other.

    It is None where no zeros lie outside, or where a NaN may spread anyway.
    """
    conjugates = convolution.conjugate and w[0] in COMPLEX
    reverses = swaps and convolution.operation == "correlate"
    if swaps:
        convolution = convolution._replace(operation="convolve", conjugate=False)

    def product(x: Array, w: Array) -> Array:
        """There is no sum, so integers of any size wrap round, as they do in SciPy."""
        wide = "int64" if dtype in INTEGERS else dtype  # PyTorch cannot multiply every integer
        x, w = framework.cast(x, wide), framework.cast(w.conj() if conjugates else w, wide)
        with np.errstate(invalid="ignore"):  # as in a sum, an infinity times 0 is quietly NaN
            return framework.cast(x * w, dtype)

    if math.prod(x[1]) == math.prod(w[1]) == 1:
        return product

    data, taps = (w, x) if swaps else (x, w)

    def whole_job(options: Options, convolution: Convolution, data: Signature) -> Job:
        if dtype in INTEGERS:
            exact = partial(integers.convolve, framework, convolution, dtype, direct, options)
            return lambda x, w, _=None: exact(x, w)
        types = floats.all_in(dtype, taps[0])
        if reverses:  # the strides are not known until the operand has been reversed
            return partial(floats.convolve_in, framework, convolution, types, direct, options)
        return floats.job_in(framework, convolution, types, direct, data, taps, options)

    def job_for(convolution: Convolution, options: Options) -> Job:
        if dtype not in INTEGERS and data[0] == dtype and not is_peeled(taps[1]):
            return whole_job(options, convolution, data)
        each = partial(whole_job, options)
        return boxes.convolving(framework, convolution, data, taps[1], dtype, each)

    if times_padding is None:
        job = job_for(convolution, options)
    else:
        job = job_with_padding(
            framework, convolution, options, job_for, (data, taps), times_padding
        )

    def swapped(x: Array, w: Array) -> Array:
        return job(floats.reverse(framework, w, conjugates) if reverses else w, x)

    return swapped if swaps else job


def _check_ranks(x_shape: Shape, w_shape: Shape) -> None:
    if len(x_shape) != len(w_shape):
        raise ValueError(
            "in1 and in2 should have the same dimensionality, "
            f"and have {len(x_shape)} and {len(w_shape)} axes"
        )


def _chosen_axes(axes: int | Iterable[int] | None, rank: int) -> Shape:
    if axes is None:
        return tuple(range(rank))
    try:
        listed = [operator.index(axis) for axis in (axes if isinstance(axes, Iterable) else [axes])]
    except TypeError as error:
        raise ValueError(f"axes must be a scalar or iterable of integers, not {axes!r}") from error
    if not listed:
        raise ValueError("when provided, axes cannot be empty")
    if not -rank <= min(listed) <= max(listed) < rank:
        raise ValueError(f"axes exceeds dimensionality of input: {listed} for {rank} axes")
    chosen = tuple([axis % rank for axis in listed])
    if len(set(chosen)) != len(chosen):
        raise ValueError(f"all axes must be unique, and {listed} has one twice")
    return chosen


def _fill(fillvalue: ArrayLike, dtype: str) -> complex:
    values = np.asarray(fillvalue)
    if values.size != 1:
        raise ValueError("`fillvalue` must be scalar or an array with one element")
    given = values.item()
    value = complex(given)
    fits = dtype in COMPLEX or value.imag == 0
    if dtype == "bool":
        value = complex(bool(value))
    elif dtype in INTEGERS:
        limits = np.iinfo(dtype)
        real = given if isinstance(given, int) else value.real  # a float would round 64 bits
        fits = fits and limits.min - 1 < real < limits.max + 1
        if fits:
            return int(real)
    if not fits:
        raise ValueError(f"could not cast `fillvalue` directly to the output type, {dtype}")
    return value if value.imag else value.real
