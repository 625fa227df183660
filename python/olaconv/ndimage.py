"""The convolutions of `scipy.ndimage`, for NumPy, PyTorch and CuPy arrays.

A result is of the same kind as the operands and on the same device. Whichever algorithm the planner
takes, a NaN reaches only its own footprint. Where SciPy's tests read an error's text, it is kept.
"""

import operator
import warnings
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.exceptions import AxisError
from numpy.typing import ArrayLike

from ._execution.jobs import Job, hashable, memoised, run
from ._execution.options import current_options
from ._frameworks.arrays import describe, framework_of, is_usable_without_copy, to_common_framework
from ._frameworks.base import NUMPY, Array, Framework, Signature
from ._problem.dtypes import COMPLEX, INTEGERS, promote
from ._problem.structs import Options, Shape
from ._scipy import casting
from ._scipy.axes import Convolution

__all__ = ["convolve", "convolve1d", "correlate", "correlate1d"]

_Mode = Literal[
    "reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-mirror", "grid-wrap"
]

_BOUNDARIES = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "constant": "constant",
    "grid-constant": "constant",
    "nearest": "nearest",
    "mirror": "mirror",
    "wrap": "wrap",
    "grid-wrap": "wrap",
}


def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: _Mode = "reflect",
    cval: complex = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Array:
    """Convolves an array, keeping its shape, as `scipy.ndimage.convolve` does.

    `output` is an array to fill or a type. A weight of zero is no part of the footprint.
    """
    return _filter(input, weights, output, "convolve", mode, cval, origin, axes, False)


def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: _Mode = "reflect",
    cval: complex = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Array:
    """Correlates an array with the conjugate of `weights`, as `scipy.ndimage.correlate` does.

    `output` is an array to fill or a type. A weight of zero is no part of the footprint.
    """
    return _filter(input, weights, output, "correlate", mode, cval, origin, axes, False)


def convolve1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: _Mode = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """Convolves along one axis, as `scipy.ndimage.convolve1d` does. Every weight counts."""
    return _filter(input, weights, output, "convolve", mode, cval, origin, axis, True)


def correlate1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: _Mode = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """Correlates along one axis, as `scipy.ndimage.correlate1d` does. Every weight counts."""
    return _filter(input, weights, output, "correlate", mode, cval, origin, axis, True)


def _filter(input: ArrayLike, weights: ArrayLike, output: Any, *settings: Any) -> Array:
    if output is None:
        return run(_make_job, input, weights, None, *settings)
    framework, x, w = to_common_framework(input, weights)
    data, taps = framework.signature(x), framework.signature(w)
    is_complex = data[0] in COMPLEX or taps[0] in COMPLEX
    output, dtype = _destination(framework, output, x.shape, is_complex)
    job = _make_job(framework, data, taps, current_options(), dtype, *hashable(settings))
    if output is None:
        return framework.call(job, x, w)
    return framework.call(_fill_output, framework, job, x, w, output)


def _fill_output(framework: Framework, job: Job, x: Array, w: Array, output: Array) -> Array:
    y = job(x, w, output if _can_fill(framework, output, x, w) else None)
    if y is not output:
        output[...] = y
    return output


@memoised
def _make_job(
    framework: Framework,
    x: Signature,
    w: Signature,
    options: Options,
    output_dtype: str | None,
    operation: str,
    mode: str,
    cval: complex,
    origin: int | Shape,
    axes: Any,
    is_line: bool,
) -> Job:
    """The job may use an output that it is given, or return another."""
    (x_dtype, x_shape, _), (w_dtype, w_shape, _) = x, w
    is_complex = x_dtype in COMPLEX or w_dtype in COMPLEX
    if isinstance(cval, complex) and x_dtype not in COMPLEX:
        raise (ValueError if is_complex else TypeError)("cval is complex, but the input is real")
    rank = len(x_shape)
    chosen = _chosen_axis(axes, rank) if is_line else _chosen_axes(axes, rank)
    pads = _pads(operation, rank, chosen, w_shape, origin)
    if mode not in _BOUNDARIES:
        raise RuntimeError(f"mode is {mode!r}; it must be one of {', '.join(_BOUNDARIES)}")
    boundary = _BOUNDARIES[mode]
    fill = 0.0 if boundary != "constant" else cval if isinstance(cval, complex) else float(cval)
    if boundary == "constant" and isinstance(cval, int) and x_dtype in INTEGERS:
        fill = cval  # a float would round one of 64 bits
    convolution = Convolution(
        operation,
        tuple(x_shape),
        pads,
        boundary=boundary,
        fill=fill,
        conjugate=operation == "correlate",
        skip_zero_taps=not is_line,
        missing_axes=tuple(axis for axis in range(rank) if axis not in chosen),
    )

    y_dtype = output_dtype or (promote(x_dtype, "complex64") if is_complex else x_dtype)
    if 0 in x_shape:
        return lambda *_: framework.empty(x_shape, y_dtype)
    return casting.make_job(framework, convolution, y_dtype, x, w, options)


def _pads(operation: str, rank: int, chosen: Shape, w_shape: Shape, origin: Any) -> Shape:
    """Before each of the input's axes."""
    if len(w_shape) != len(chosen) or 0 in w_shape:
        raise RuntimeError(
            f"weights.ndim ({len(w_shape)}) must match len(axes) ({len(chosen)}), and the weights "
            f"must not be empty; their shape is {tuple(w_shape)}"
        )
    origins = origin if isinstance(origin, tuple) else (origin,) * len(chosen)
    if len(origins) != len(chosen):
        raise RuntimeError(
            f"origin is {origin}; a sequence argument must have length equal to input rank"
        )
    # As in SciPy, the weights' axes are in ascending order, and so are a full set of origins.
    by_axis = dict(zip(chosen if len(chosen) < rank else range(rank), origins, strict=True))
    pads = [0] * rank
    for axis, taps in zip(sorted(chosen), w_shape, strict=True):
        shift, half, rest = operator.index(by_axis[axis]), taps // 2, (taps - 1) // 2
        if not -half <= shift <= rest:
            raise ValueError(
                f"Invalid origin {shift}; with {taps} weights it must be from {-half} to {rest}"
            )
        pads[axis] = half + shift if operation == "correlate" else rest - shift
    return tuple(pads)


def _destination(
    framework: Framework, output: Any, shape: Shape, is_complex: bool
) -> tuple[Array | None, str]:
    """The array to fill, if `output` is one, and the result's type."""
    if isinstance(output, str | type | np.dtype) or not hasattr(output, "shape"):
        dtype = framework.name_of(output)
        if is_complex and dtype not in COMPLEX:
            if isinstance(output, str):
                raise RuntimeError(f"output must have complex dtype, not {dtype}")
            warnings.warn("promoting specified output dtype to complex", stacklevel=4)
            dtype = promote(dtype, "complex64")
        elif framework is NUMPY and not np.dtype(output).isnative:
            return np.empty(shape, output), dtype
        return None, dtype

    if framework_of(output) is not framework:
        raise TypeError(f"output must be an array of {describe(framework)}, as the operands are")
    dtype = framework.name_of(output.dtype)
    if output.shape != shape:
        raise RuntimeError(f"output shape not correct: {tuple(output.shape)} for {tuple(shape)}")
    if is_complex and dtype not in COMPLEX:
        raise RuntimeError(f"output must have complex dtype, not {dtype}")
    if framework is not NUMPY:
        framework.as_array(output)  # refuses one that needs a gradient
    framework.before_writing(output)
    return output, dtype


def _can_fill(framework: Framework, output: Array, x: Array, w: Array) -> bool:
    if not framework.is_contiguous(output) or not is_usable_without_copy(framework, output):
        return False
    return not (framework.may_overlap(output, x) or framework.may_overlap(output, w))


def _chosen_axis(axis: int, rank: int) -> Shape:
    if not -rank <= operator.index(axis) < rank:
        raise AxisError(f"axis {axis} is out of range for an array with {rank} axes")
    return (axis % rank,)


def _chosen_axes(axes: int | Shape | None, rank: int) -> Shape:
    if axes is None:
        return tuple(range(rank))
    listed = axes if isinstance(axes, tuple) else (axes,)
    chosen = tuple(axis for each in listed for axis in _chosen_axis(each, rank))
    if len(set(chosen)) != len(chosen):
        raise ValueError(f"axes must be unique, and {axes} has one twice")
    return chosen
