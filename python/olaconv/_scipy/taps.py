"""Designs the filters that SciPy's functions name, in float64."""

import math
import numbers
from typing import Any

import numpy as np

from .._frameworks.base import Array
from .footprints import integer, real


def gaussian(sigma: float, order: int, truncate: float, radius: int | None) -> Array:
    """The taps whose correlation is the convolution with a derivative of a sampled Gaussian."""
    sigma, order = real("sigma", sigma), integer("order", order)
    if sigma == 0 or not math.isfinite(sigma):
        raise ValueError(f"sigma is {sigma}; it must be positive and finite")
    if radius is None:
        radius = int(real("truncate", truncate) * sigma + 0.5)
    if not isinstance(radius, numbers.Integral) or radius < 0:
        raise ValueError(f"Radius must be a nonnegative integer, and is {radius!r}")
    if order < 0:
        raise ValueError(f"order must be non-negative, and is {order}")
    places, curvature = np.arange(-radius, radius + 1.0), 1 / sigma**2
    bell = np.exp(-0.5 * curvature * places**2)
    # Each derivative is the bell times a Hermite polynomial, which has this recurrence.
    earlier, polynomial = np.zeros_like(bell), np.ones_like(bell)
    for degree in range(order):
        earlier, polynomial = polynomial, curvature * (places * polynomial - degree * earlier)
    return polynomial * (bell / bell.sum())


def box(size: int) -> Array:
    if integer("size", size) < 1:
        raise RuntimeError(f"incorrect filter size {size}; it must be at least 1")
    return np.full(size, 1 / size)


def _window(name: Any, length: int) -> Array:
    if isinstance(name, tuple) and len(name) == 2 and name[0] == "kaiser":
        return np.kaiser(length, name[1])
    try:
        from scipy.signal import get_window
    except ImportError as error:
        raise NotImplementedError(
            f"the window {name!r} needs SciPy; without it, give ('kaiser', beta) or the taps"
        ) from error
    return get_window(name, length, fftbins=False)


def low_pass(rate: int, window: Any) -> Array:
    """`resample_poly`'s windowed sinc, which keeps 1 / rate of the band and has a gain of 1."""
    places = np.arange(-10 * rate, 10 * rate + 1)
    taps = np.sinc(places / rate) * _window(window, len(places))
    return taps / taps.sum()
