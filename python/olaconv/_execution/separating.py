"""Notices host weights that are separable, and runs their factors.

A plan is made before it sees any weights. So this is done on each call, above the cache, which then
holds a plan for either form of the problem.
"""

import math

from .. import _olaconv
from .._frameworks.base import Framework
from .._problem.structs import Options, Problem
from .cache import CachedConvolution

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


def convolution_for(
    framework: Framework, problem: Problem, options: Options
) -> CachedConvolution | SeparatingConvolution:
    """One that looks for factors, if they could save time. A named solver gets what was stated."""
    _, input_channels, *taps = problem.filter.shape
    could_gain = (
        not (problem.on_gpu or problem.separable or problem.skip_padding)
        and options.solver is None
        and problem.filter.dtype in ("float32", "float64")
        and input_channels == 1
        and math.prod(taps) >= 2 * sum(taps)
        and math.prod(taps) * math.prod(problem.output.shape) >= _FEWEST_PRODUCTS
    )
    return (SeparatingConvolution if could_gain else CachedConvolution)(framework, problem, options)
