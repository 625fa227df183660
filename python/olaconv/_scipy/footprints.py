"""Checks the arguments that `ndimage`'s functions share. Where SciPy's tests read an error's text,
it is kept.
"""

import numbers
import operator
from typing import Any

from numpy.exceptions import AxisError

from .._problem.dtypes import COMPLEX, INTEGERS, promote
from .._problem.structs import Shape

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


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}, which cannot be interpreted as an integer") from None


def real(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}; it must be a real number")
    return float(value)


def boundary_of(mode: Any) -> str:
    if mode not in _BOUNDARIES:
        raise RuntimeError(f"mode is {mode!r}; it must be one of {', '.join(_BOUNDARIES)}")
    return _BOUNDARIES[mode]


def fill_of(cval: complex, boundary: str, x_dtype: str, is_complex: bool) -> complex:
    if isinstance(cval, complex) and x_dtype not in COMPLEX:
        raise (ValueError if is_complex else TypeError)("cval is complex, but the input is real")
    if boundary != "constant":
        return 0.0
    if isinstance(cval, complex) or (isinstance(cval, int) and x_dtype in INTEGERS):
        return cval  # a float would round an integer of 64 bits
    return real("cval", cval)


def result_dtype(output_dtype: str | None, x_dtype: str, is_complex: bool) -> str:
    return output_dtype or (promote(x_dtype, "complex64") if is_complex else x_dtype)


def for_each(count: int, name: str, value: Any) -> tuple[Any, ...]:
    """An argument that is given for all the axes, or for each."""
    if not isinstance(value, tuple):
        return (value,) * count
    if len(value) != count:
        raise RuntimeError(
            f"{name} is {value}; a sequence argument must have length equal to input rank"
        )
    return value


def by_axis(chosen: Shape, **arguments: Any) -> list[tuple[Any, ...]]:
    """Each chosen axis, followed by its value of each argument."""
    values = [for_each(len(chosen), name, value) for name, value in arguments.items()]
    return list(zip(chosen, *values, strict=True))


def pad_before(operation: str, taps: int, origin: int) -> int:
    shift, half, rest = integer("origin", origin), taps // 2, (taps - 1) // 2
    if not -half <= shift <= rest:
        raise ValueError(
            f"Invalid origin {shift}; with {taps} weights it must be from {-half} to {rest}"
        )
    return half + shift if operation == "correlate" else rest - shift


def pads_before(operation: str, rank: int, chosen: Shape, w_shape: Shape, origin: Any) -> Shape:
    """Before each of the input's axes."""
    if len(w_shape) != len(chosen) or 0 in w_shape:
        raise RuntimeError(
            f"weights.ndim ({len(w_shape)}) must match len(axes) ({len(chosen)}), and the weights "
            f"must not be empty; their shape is {tuple(w_shape)}"
        )
    origins = for_each(len(chosen), "origin", origin)
    # As in SciPy, the weights' axes are in ascending order, and so are a full set of origins.
    by_axis = dict(zip(chosen if len(chosen) < rank else range(rank), origins, strict=True))
    pads = [0] * rank
    for axis, taps in zip(sorted(chosen), w_shape, strict=True):
        pads[axis] = pad_before(operation, taps, by_axis[axis])
    return tuple(pads)


def chosen_axis(axis: int, rank: int) -> int:
    if not -rank <= integer("axis", axis) < rank:
        raise AxisError(f"axis {axis} is out of range for an array with {rank} axes")
    return axis % rank


def chosen_axes(axes: int | Shape | None, rank: int) -> Shape:
    if axes is None:
        return tuple(range(rank))
    listed = axes if isinstance(axes, tuple) else (axes,)
    chosen = tuple(chosen_axis(axis, rank) for axis in listed)
    if len(set(chosen)) != len(chosen):
        raise ValueError(f"axes must be unique, and {axes} has one twice")
    return chosen
