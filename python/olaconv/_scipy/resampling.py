"""Upsamples, filters and downsamples along one axis, as one problem for the library."""

import math
from functools import lru_cache, partial
from typing import Any, NamedTuple

from .._execution.constants import Known
from .._execution.jobs import Job, Weights, memoised
from .._frameworks.base import Array, Framework, Signature
from .._problem.dtypes import COMPLEX, SAMPLES, filter_dtype, promote
from .._problem.structs import Options
from . import boxes, floats
from .axes import Convolution, other_axes
from .extending import BOUNDARIES, EXTRAPOLATIONS, extrapolated
from .footprints import chosen_axis, real
from .taps import low_pass

_MODES = (*BOUNDARIES, *EXTRAPOLATIONS)
_BACKGROUNDS = {"mean": "mean", "median": "median", "minimum": "min", "maximum": "max"}

# The type that SciPy rounds a designed filter to, for data of each type that is not float64.
_DESIGN_DTYPES = {
    "float16": "float16",
    "bfloat16": "float32",
    "float32": "float32",
    "complex64": "float32",
}


class Resampling(NamedTuple):
    """Output i is place `first + i * down` of the upsampled signal's full convolution."""

    axis: int
    up: int
    down: int
    first: int
    length: int
    mode: str  # one of _MODES or _BACKGROUNDS
    cval: complex


def _types(x_dtype: str, w_dtype: str) -> floats.Types:
    dtype = promote(promote(x_dtype, "float32"), promote(w_dtype, "float32"))
    is_loaded = x_dtype in SAMPLES and dtype not in COMPLEX
    return floats.Types(x_dtype if is_loaded else dtype, filter_dtype(dtype, w_dtype), dtype)


def _job(
    framework: Framework, resampling: Resampling, x: Signature, w: Weights, options: Options
) -> Job:
    axis, up, down, first, length, mode, cval = resampling
    types, rank, taps = _types(x[0], w[0]), len(x[1]), w[1][0]
    shape = (*x[1][:axis], length, *x[1][axis + 1 :])
    if not isinstance(cval, complex):
        cval = real("cval", cval)
    elif types.y not in COMPLEX:
        raise TypeError("cval is complex, but the operands are real")

    def zeros(*_: Array) -> Array:
        y = framework.empty(shape, types.y)
        y[...] = 0
        return y

    def over_fill(_: Array, w: Array = None) -> Array:
        """An empty signal has only its extension, as has one whose one sample is the fill."""
        x = framework.empty((*shape[:axis], 1, *shape[axis + 1 :]), types.y)
        x[...] = cval
        return job_for(framework.signature(x), 0, "constant", cval)(x, w)

    def library_job(convolution: Convolution, x: Signature, x_dtype: str) -> Job:
        taken = types._replace(x=x_dtype)
        return floats.job_in(framework, convolution, taken, False, x, w, options)

    def job_for(x: Signature, added: int, boundary: str, fill: complex) -> Job:
        """For a signal that has had `added` samples put before it."""
        convolution = Convolution(
            "convolve",
            shape,
            tuple((taps - 1 - first - added * up) * (each == axis) for each in range(rank)),
            boundary=boundary,
            fill=fill,
            missing_axes=other_axes((axis,), rank),
            step=down,
            upsampling=up,
        )
        if x[0] in (types.x, types.y):
            return library_job(convolution, x, x[0])
        converting = partial(library_job, x_dtype=types.x)
        return boxes.convolving(framework, convolution, x, w[1], types.y, converting)

    def extrapolating(x: Array, w: Array = None) -> Array:
        added = taps // up + 1
        x = extrapolated(framework, framework.cast(x, types.y), axis, added, mode)
        return job_for(framework.signature(x), added, "constant", 0.0)(x, w)

    def over_background(x: Array, w: Array = None) -> Array:
        x = framework.cast(x, types.y)
        background = framework.statistic(_BACKGROUNDS[mode], x, axis)
        x = x - background
        y = job_for(framework.signature(x), 0, "constant", 0.0)(x, w)
        y += background
        return y

    if 0 in shape:
        return zeros
    if 0 in x[1]:
        return over_fill if mode == "constant" else zeros
    if mode not in BOUNDARIES:
        return extrapolating if mode in EXTRAPOLATIONS else over_background
    return job_for(x, 0, BOUNDARIES[mode], cval if mode == "constant" else 0.0)


def _check(up: int, down: int, name: str, mode: str, modes: tuple[str, ...]) -> None:
    if up < 1 or down < 1:
        raise ValueError(f"up and down must be >= 1, and are {up} and {down}")
    if mode not in modes:
        raise ValueError(f"{name} must be one of {', '.join(modes)}, and is {mode!r}")


def _count_taps(name: str, w: Weights) -> int:
    if len(w[1]) != 1 or 0 in w[1]:
        raise ValueError(f"{name} must be 1-D with non-zero length; its shape is {tuple(w[1])}")
    return w[1][0]


@memoised
def upfirdn_job(
    framework: Framework,
    x: Signature,
    w: Weights,
    options: Options,
    up: int,
    down: int,
    axis: int,
    mode: str,
    cval: complex,
) -> Job:
    up, down, mode, taps = int(up), int(down), str(mode).lower(), _count_taps("h", w)
    _check(up, down, "mode", mode, _MODES)
    axis = chosen_axis(axis, len(x[1]))
    length = max(((x[1][axis] - 1) * up + taps - 1) // down + 1, 0)
    return _job(framework, Resampling(axis, up, down, 0, length, mode, cval), x, w, options)


def _change_of_rate(
    x: Signature, up: Any, down: Any, axis: int, padtype: str, cval: complex | None
) -> Resampling:
    """From `resample_poly`'s arguments, but for `first`, which depends on the filter."""
    if up != int(up) or down != int(down):
        raise ValueError(f"up and down must be integers, and are {up} and {down}")
    _check(up, down, "padtype", padtype, (*_BACKGROUNDS, *_MODES))
    if cval is not None and padtype != "constant":
        raise ValueError(f"cval has no effect when padtype is {padtype!r}")
    common, axis = math.gcd(int(up), int(down)), chosen_axis(axis, len(x[1]))
    up, down = int(up) // common, int(down) // common
    return Resampling(axis, up, down, 0, -(-x[1][axis] * up // down), padtype, cval or 0.0)


@memoised
def job_with_taps(
    framework: Framework, x: Signature, w: Weights, options: Options, *settings: Any
) -> Job:
    change = _change_of_rate(x, *settings)
    if change.up == change.down:
        return lambda x, _: framework.copy(x)
    change = change._replace(first=(_count_taps("window", w) - 1) // 2)
    dtype = promote(w[0], "float32")
    if isinstance(w, Known):
        return _job(framework, change, x, Known.of(w.cast(dtype).values() * change.up), options)
    job = _job(framework, change, x, framework.packed_signature(dtype, w[1]), options)
    return lambda x, w: job(x, framework.cast(w, dtype) * change.up)


@lru_cache(maxsize=16)
def _designed(up: int, down: int, window: Any, x_dtype: str) -> Known:
    """The jobs for signals of every length share its bytes, which may be many."""
    taps = low_pass(max(up, down), window).astype(_DESIGN_DTYPES.get(x_dtype, "float64"))
    return Known.of(taps * up)


@memoised
def job_with_window(
    framework: Framework, x: Signature, options: Options, window: Any, *settings: Any
) -> Job:
    change = _change_of_rate(x, *settings)
    if change.up == change.down:
        return framework.copy
    w = _designed(change.up, change.down, window, x[0])
    return _job(framework, change._replace(first=w.shape[0] // 2), x, w, options)
