"""Notices host weights that are separable, and runs their factors.

A plan is made before it sees any weights. So this is done on each call, above the cache, which then
holds a plan for either form of the problem.
"""

import math

import numpy as np

from .. import _olaconv
from .._frameworks.base import Framework
from .._problem.structs import MAX_AXES, Options, Problem, Shape, packed
from .cache import CachedConvolution
from .constants import Known

_FEWEST_PRODUCTS = 1 << 18  # below this, looking at the weights costs more than factors could save


class SeparatingConvolution:
    """Runs one problem as `CachedConvolution` does, by its filter's factors if it has them."""

    def __init__(self, framework: Framework, problem: Problem, options: Options) -> None:
        self.filter = problem.filter
        self.whole = CachedConvolution(framework, problem, options)
        self.separated = CachedConvolution(framework, problem._replace(separable=True), options)

    def run(self, x: int, values: int, bias: int, y: int) -> None:
        factors = _olaconv.separate(self.filter, values)
        if factors is None:
            self.whole.run(x, values, bias, y)
        else:
            self.separated.run(x, _olaconv.address_of(factors), bias, y)


def could_gain(dtype: str, taps: Shape, outputs: int, options: Options) -> bool:
    """Whether factors could save time. A named solver gets what was stated."""
    return (
        options.solver is None
        and dtype in ("float32", "float64")
        and math.prod(taps) >= 2 * sum(taps)
        and math.prod(taps) * outputs >= _FEWEST_PRODUCTS
    )


def factors_of(weights: Known) -> Known | None:
    """For real weights that are an outer product, and have up to three axes of several taps."""
    taps = tuple(size for size in weights.shape if size > 1)
    if len(taps) > MAX_AXES:
        return None
    tensor = packed(weights.dtype, (1, 1, *taps))
    data = _olaconv.separate(tensor, _olaconv.address_of(weights.data))
    if data is None:
        return None
    found, one = iter(Known(weights.dtype, taps, data).factors()), np.ones(1, weights.dtype)
    return Known.of_factors([next(found) if size > 1 else one for size in weights.shape])


def convolution_for(
    framework: Framework, problem: Problem, options: Options
) -> CachedConvolution | SeparatingConvolution:
    """One that looks for factors on every call, if they could save time."""
    dtype, (_, input_channels, *taps), _ = problem.filter
    separates = (
        not (problem.on_gpu or problem.separable or problem.skip_padding)
        and input_channels == 1
        and len(taps) > 1
        and could_gain(dtype, tuple(taps), math.prod(problem.output.shape), options)
    )
    return (SeparatingConvolution if separates else CachedConvolution)(framework, problem, options)
