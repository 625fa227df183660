"""Extends arrays beyond their ends, where the library's own boundaries cannot do it."""

from typing import Any

import numpy as np

from .._frameworks.base import Array, Framework

OUTSIDE = -2  # not -1, which would seem to come just before sample 0

# By the names that `numpy.pad` and `scipy.signal.upfirdn` give them.
BOUNDARIES = {
    "constant": "constant",
    "edge": "nearest",
    "symmetric": "symmetric",
    "reflect": "mirror",
    "wrap": "wrap",
}
EXTRAPOLATIONS = ("smooth", "line", "antisymmetric", "antireflect")


def source_of(places: Array, samples: int, boundary: str) -> Array:
    """The sample that a boundary puts at each place, or OUTSIDE."""
    if boundary == "constant":
        return np.where((places >= 0) & (places < samples), places, OUTSIDE)
    if boundary == "nearest":
        return places.clip(0, samples - 1)
    if boundary == "wrap":
        return places % samples
    repeats_ends = boundary == "symmetric"
    period = 2 * samples if repeats_ends else max(2 * samples - 2, 1)
    return np.minimum(places % period, period - repeats_ends - places % period)


def _extrapolation(places: Array, samples: int, mode: str) -> list[tuple[Any, Any]]:
    """The values at places outside, as a sum of terms: samples, each with its coefficient."""
    last, is_before = samples - 1, places < 0
    end, distance = np.where(is_before, 0, last), np.where(is_before, -places, places - last)
    if mode == "antisymmetric":
        return [(source_of(places, samples, "symmetric"), 1 - 2 * (places // samples % 2))]
    if last == 0:
        return [(end, np.ones_like(end))]
    if mode == "smooth":
        return [(end, 1 + distance), (np.where(is_before, 1, last - 1), -distance)]
    if mode == "line":
        return [(end, 1 + distance / last), (last - end, -distance / last)]
    # Each turn about an end flips the sign, and adds twice that end.
    turns = places // last
    return [
        (source_of(places, samples, "mirror"), 1 - 2 * (turns % 2)),
        (np.zeros_like(end), -2 * (turns // 2)),
        (np.full_like(end, last), 2 * ((turns + 1) // 2)),
    ]


def extrapolated(framework: Framework, x: Array, axis: int, width: int, mode: str) -> Array:
    """A floating-point array with `width` more samples at both ends of an axis."""
    samples, dtype = x.shape[axis], framework.names[x.dtype]
    along, shape = (slice(None),) * axis, (width, *(1,) * (x.ndim - 1 - axis))

    def side(first: int) -> Array:
        return sum(
            x[(*along, framework.as_array(sources))]
            * framework.as_array(coefficients.astype(dtype).reshape(shape))
            for sources, coefficients in _extrapolation(first + np.arange(width), samples, mode)
        )

    return framework.module.concatenate([side(-width), x, side(samples)], axis)
