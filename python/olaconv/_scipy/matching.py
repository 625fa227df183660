"""Normalised cross-correlation. For a window x and a template t, of n samples each,

    r = sum of x (t - mean t) / sqrt(spread(x) spread(t)),   spread(x) = sum of x² - (sum of x)² / n

That takes one correlation and two box filters. The subtraction cancels where a window varies little
about its level, so the image's mean is taken off first, and the host works in float64.
"""

import math
from typing import Any

import numpy as np

from .._execution.constants import Known
from .._frameworks.base import Array, Framework
from .._problem.structs import Options
from . import floats
from .axes import Convolution

_STRIP_SAMPLES = 1 << 19  # on the host, so that the temporary arrays stay small
_ROUNDINGS = 32  # a spread within this many of its sum of squares may be nothing but their error


def coefficients(
    framework: Framework, image: Array, template: Array, dtype: str, options: Options
) -> Array:
    """For each place where the template lies inside the image."""
    taps, on_host = tuple(template.shape), framework.gpu is None
    shape = tuple(size - span + 1 for size, span in zip(image.shape, taps, strict=True))
    working = "float64" if on_host and options.precision != "fast" else dtype
    rows = max(_STRIP_SAMPLES // math.prod(image.shape[1:]), 3 * taps[0]) if on_host else shape[0]

    template = framework.cast(template, working)
    template = template - template.mean()
    template -= template.mean()  # what rounding left of a pedestal
    spread = (template * template).sum()
    limits = framework.empty((2,), working)
    limits[0], limits[1] = _ROUNDINGS * float(np.finfo(working).eps), float(np.finfo(dtype).eps)
    scalars = spread * math.prod(taps), limits[0], limits[1]

    result, normalise = framework.empty(shape, dtype), framework.fused(_normalise)
    with np.errstate(divide="ignore", invalid="ignore"):
        for first in range(0, shape[0], rows):
            strip = framework.cast(image[first : first + rows + taps[0] - 1], working)
            sums = _window_sums(framework, strip, template, options)
            normalise(result[first : first + rows], *sums, *scalars)
    return result


def _window_sums(
    framework: Framework, strip: Array, template: Array, options: Options
) -> tuple[Array, Array, Array]:
    """Each window's product with the template, its mean, and its mean square."""
    dtype, taps = framework.names[strip.dtype], tuple(template.shape)
    level = strip.mean()
    strip = strip - framework.module.where(framework.module.isfinite(level), level, 0)
    shape = tuple(size - span + 1 for size, span in zip(strip.shape, taps, strict=True))
    windows = Convolution("correlate", shape, (0,) * len(shape))
    types, box = floats.Types(dtype, dtype, dtype), [np.full(span, 1 / span) for span in taps]
    mean = floats.job_in(
        framework,
        windows._replace(separable=True),
        types,
        False,
        framework.signature(strip),
        Known.of_factors(box),
        options,
    )
    products = floats.convolve_in(framework, windows, types, False, options, strip, template)
    means = mean(strip)
    strip *= strip
    return products, means, mean(strip)


def _normalise(
    module: Any,
    result: Array,
    products: Array,
    means: Array,
    squares: Array,
    scale: Array,
    relative_limit: Array,
    least_divisor: Array,
) -> None:
    variances = squares - means * means
    divisors = module.sqrt(variances * scale)
    varies = (variances > squares * relative_limit) & (divisors > least_divisor)
    result[...] = module.where(varies, module.clip(products / divisors, -1, 1), 0)
