"""Normalised cross-correlation. For a window x and a template t, of n samples each,

    r = sum of x (t - mean t) / sqrt(spread(x) spread(t)),   spread(x) = sum of x² - (sum of x)² / n

That takes one correlation and two box filters. The subtraction cancels where a window varies little
about its level, so the image's mean is taken off first, and the boxes are in float64.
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
_LEAST_VARIANCE = 2.0**-45  # of a mean square; any less may be nothing but rounding error


def coefficients(
    framework: Framework, image: Array, template: Array, dtype: str, options: Options
) -> Array:
    """For each place where the template lies inside the image."""
    taps, on_host = tuple(template.shape), framework.gpu is None
    shape = tuple(size - span + 1 for size, span in zip(image.shape, taps, strict=True))
    working = "float64" if on_host and options.precision != "fast" else dtype
    rows = max(_STRIP_SAMPLES // math.prod(image.shape[1:]), 3 * taps[0]) if on_host else shape[0]

    template = framework.cast(template, "float64")
    template = template - template.mean()
    scale = (template * template).sum() * math.prod(taps)
    template = framework.cast(template, working)
    least_divisor = framework.module.full_like(scale, float(np.finfo(dtype).eps))  # scikit-image's

    result, normalise = framework.empty(shape, dtype), framework.fused(_normalise)
    with np.errstate(divide="ignore", invalid="ignore"):
        for first in range(0, shape[0], rows):
            strip = framework.cast(image[first : first + rows + taps[0] - 1], working)
            sums = _window_sums(framework, strip, template, options)
            normalise(result[first : first + rows], *sums, scale, least_divisor)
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
    types = floats.Types(dtype, dtype, dtype)
    products = floats.convolve_in(framework, windows, types, False, options, strip, template)

    strip = framework.cast(strip, "float64")
    mean = floats.job_in(
        framework,
        windows._replace(separable=True),
        floats.all_in("float64", "float64"),
        False,
        framework.signature(strip),
        Known.of_factors([np.full(span, 1 / span) for span in taps]),
        options,
    )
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
    least_divisor: Array,
) -> None:
    variances = squares - means * means
    divisors = module.sqrt(variances * scale)
    varies = (variances > squares * _LEAST_VARIANCE) & (divisors > least_divisor)
    result[...] = module.where(varies, module.clip(products / divisors, -1, 1), 0)
