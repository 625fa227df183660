"""Normalised cross-correlation. For a window x and a template t, of n samples each,

    r = sum of x (t - mean t) / sqrt(spread(x) spread(t)),   spread(x) = sum of x² - (sum of x)² / n

That takes one correlation and two box filters. The subtraction cancels where a window varies little
about its level, so the image's mean is taken off first, and the boxes are in float64. On the
host, binding/windows.cpp does the boxes and the division in one pass.
"""

import math
from typing import Any

import numpy as np

from .. import _olaconv
from .._execution.constants import Known
from .._frameworks.base import Array, Framework
from .._problem.structs import Options, Shape
from . import floats
from .axes import Convolution

_STRIP_SAMPLES = 1 << 19  # on the host, so that the temporary arrays stay small
_LEAST_VARIANCE = 2.0**-45  # of a mean square; any less may be nothing but rounding error


def coefficients(
    framework: Framework, image: Array, template: Array, dtype: str, options: Options
) -> Array:
    """For each place where the template lies inside the image."""
    template = framework.cast(template, "float64")
    template = template - template.mean()
    scale = (template * template).sum() * math.prod(template.shape)
    result = framework.empty(_valid(image, template).shape, dtype)
    match = _on_host if framework.gpu is None else _on_gpu
    with np.errstate(invalid="ignore", over="ignore"):
        match(framework, image, template, scale, options, result)
    return result


def _valid(image: Array, template: Array) -> Convolution:
    shape = tuple(size - span + 1 for size, span in zip(image.shape, template.shape, strict=True))
    return Convolution("correlate", shape, (0,) * len(shape))


def _least_divisor(dtype: str) -> float:
    """scikit-image's."""
    return float(np.finfo(dtype).eps)


def _level(framework: Framework, samples: Array) -> Array:
    level = samples.mean()
    return framework.module.where(framework.module.isfinite(level), level, 0)


def _host_level(framework: Framework, samples: Array) -> Array:
    """The host can look again, so that one NaN does not leave the pedestal on."""
    if math.isfinite(level := samples.mean()):
        return level
    finite = samples[framework.module.isfinite(samples)]
    return _level(framework, finite) if len(finite) else 0


def _products(
    framework: Framework, samples: Array, template: Array, options: Options, room: Array = None
) -> Array:
    dtype, windows = framework.names[samples.dtype], _valid(samples, template)
    types = floats.Types(dtype, dtype, dtype)
    return floats.convolve_in(framework, windows, types, False, options, samples, template, room)


def _with_three_axes(shape: Shape) -> Shape:
    return tuple(shape) if len(shape) == 3 else (shape[0], 1, shape[1])


def _on_host(
    framework: Framework,
    image: Array,
    template: Array,
    scale: Array,
    options: Options,
    result: Array,
) -> None:
    dtype, overlap = framework.names[result.dtype], len(template) - 1
    working = dtype if options.precision == "fast" else "float64"
    count = len(result) // max(_STRIP_SAMPLES // math.prod(image.shape[1:]), 2 * len(template))
    height = -(-len(result) // max(count, 1))
    samples = framework.empty((height + overlap, *image.shape[1:]), working)
    room = framework.empty((height, *result.shape[1:]), working)
    for first in range(0, len(result), height):
        rows = min(height, len(result) - first)
        strip = samples[: rows + overlap]
        strip[...] = image[first : first + rows + overlap]
        strip -= _host_level(framework, strip)
        products = _products(framework, strip, template, options, room[:rows])
        _olaconv.normalise_windows(
            _with_three_axes(strip.shape),
            _with_three_axes(template.shape),
            float(scale),
            _LEAST_VARIANCE,
            _least_divisor(dtype),
            working == "float64",
            framework.address(strip),
            framework.address(products),
        )
        result[first : first + rows] = products


def _on_gpu(
    framework: Framework,
    image: Array,
    template: Array,
    scale: Array,
    options: Options,
    result: Array,
) -> None:
    dtype, taps = framework.names[result.dtype], tuple(template.shape)
    samples = framework.cast(image, dtype)
    samples = samples - _level(framework, samples)
    products = _products(framework, samples, template, options)

    samples = framework.cast(samples, "float64")
    mean = floats.job_in(
        framework,
        _valid(image, template)._replace(separable=True),
        floats.all_in("float64", "float64"),
        False,
        framework.signature(samples),
        Known.of_factors([np.full(span, 1 / span) for span in taps]),
        options,
    )
    means = mean(samples)
    samples *= samples
    least_divisor = framework.module.full_like(scale, _least_divisor(dtype))
    framework.fused(_normalise)(result, products, means, mean(samples), scale, least_divisor)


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
