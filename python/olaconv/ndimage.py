"""The linear filters of `scipy.ndimage`, for NumPy, PyTorch and CuPy arrays.

A result is of the same kind as the operands and on the same device. Whichever algorithm the planner
takes, a NaN reaches only its own footprint. `output` is an array to fill, or a type.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ._execution.constants import Known
from ._execution.jobs import Job, Weights, memoised, one_operand, two_operands
from ._frameworks.base import Array, Framework, Signature
from ._problem.dtypes import COMPLEX, INTEGERS
from ._problem.structs import Options, Shape
from ._scipy import casting, footprints, passes, taps
from ._scipy.axes import Convolution, other_axes
from ._scipy.footprints import by_axis, chosen_axes, chosen_axis, for_each, real
from ._scipy.outputs import run_into
from ._scipy.passes import Pass, Setting

__all__ = [
    "convolve",
    "convolve1d",
    "correlate",
    "correlate1d",
    "gaussian_filter",
    "gaussian_filter1d",
    "gaussian_gradient_magnitude",
    "gaussian_laplace",
    "laplace",
    "prewitt",
    "sobel",
    "uniform_filter",
    "uniform_filter1d",
]

_Mode = Literal[
    "reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-mirror", "grid-wrap"
]
_Modes = _Mode | Iterable[_Mode]
_Integers = int | Iterable[int]
_Sigmas = float | Iterable[float]

_SMALLEST_SIGMA = 1e-15  # an axis with no more than this is left alone


def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: _Mode = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Integers | None = None,
) -> Array:
    """Convolves an array, keeping its shape, as `scipy.ndimage.convolve` does.

    A weight of zero is no part of the footprint.
    """
    return _filter(input, weights, output, "convolve", mode, cval, origin, axes, False)


def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: _Mode = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Integers | None = None,
) -> Array:
    """Correlates an array with the conjugate of `weights`, as `scipy.ndimage.correlate` does.

    A weight of zero is no part of the footprint.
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


def gaussian_filter(
    input: ArrayLike,
    sigma: _Sigmas,
    order: _Integers = 0,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | Iterable[int | None] | None = None,
    axes: _Integers | None = None,
) -> Array:
    """Blurs with a Gaussian or a derivative of one, as `scipy.ndimage.gaussian_filter` does."""
    return _named(input, output, cval, _gaussian, sigma, order, mode, truncate, radius, axes)


def gaussian_filter1d(
    input: ArrayLike,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: _Mode = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    """Blurs along one axis, as `scipy.ndimage.gaussian_filter1d` does."""
    return _named(input, output, cval, _gaussian_line, sigma, order, mode, truncate, radius, axis)


def gaussian_laplace(
    input: ArrayLike,
    sigma: _Sigmas,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: _Integers | None = None,
    **kwargs: Any,
) -> Array:
    """Sums a Gaussian's second derivatives, as `scipy.ndimage.gaussian_laplace` does.

    The other keywords are `truncate` and `radius`.
    """
    return _named(input, output, cval, _derivatives, 2, sigma, mode, axes, *_extent(**kwargs))


def gaussian_gradient_magnitude(
    input: ArrayLike,
    sigma: _Sigmas,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: _Integers | None = None,
    **kwargs: Any,
) -> Array:
    """The length of the blurred gradient, as `scipy.ndimage.gaussian_gradient_magnitude` gives.

    The other keywords are `truncate` and `radius`.
    """
    return _named(input, output, cval, _derivatives, 1, sigma, mode, axes, *_extent(**kwargs))


def uniform_filter(
    input: ArrayLike,
    size: _Integers = 3,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Integers | None = None,
) -> Array:
    """The mean of a box round each sample, as `scipy.ndimage.uniform_filter` gives."""
    return _named(input, output, cval, _box, size, mode, origin, axes)


def uniform_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: _Mode = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """The moving mean along one axis, as `scipy.ndimage.uniform_filter1d` gives."""
    return _named(input, output, cval, _box_line, size, mode, origin, axis)


def sobel(
    input: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
) -> Array:
    """Differences along one axis and weighs the others by 1, 2, 1, as `scipy.ndimage.sobel`."""
    return _named(input, output, cval, _edges, 2, axis, mode)


def prewitt(
    input: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
) -> Array:
    """Differences along one axis and weighs the others by 1, 1, 1, as `scipy.ndimage.prewitt`."""
    return _named(input, output, cval, _edges, 1, axis, mode)


def laplace(
    input: ArrayLike,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: _Integers | None = None,
) -> Array:
    """Sums the second differences along the axes, as `scipy.ndimage.laplace` does."""
    return _named(input, output, cval, _laplacian, mode, axes)


def _filter(input: ArrayLike, weights: ArrayLike, output: Any, *settings: Any) -> Array:
    return run_into(output, _filter_job, two_operands(input, weights), *settings)


@memoised
def _filter_job(
    framework: Framework,
    x: Signature,
    w: Weights,
    options: Options,
    output_dtype: str | None,
    operation: str,
    mode: str,
    cval: complex,
    origin: int | Shape,
    axes: Any,
    is_line: bool,
) -> Job:
    (x_dtype, x_shape, _), (w_dtype, w_shape, _) = x, w
    is_complex, rank = x_dtype in COMPLEX or w_dtype in COMPLEX, len(x_shape)
    chosen = (chosen_axis(axes, rank),) if is_line else chosen_axes(axes, rank)
    boundary = footprints.boundary_of(mode)
    fill = footprints.fill_of(cval, boundary, x_dtype, is_complex)
    convolution = Convolution(
        operation,
        tuple(x_shape),
        footprints.pads_before(operation, rank, chosen, w_shape, origin),
        boundary=boundary,
        fill=fill,
        conjugate=operation == "correlate",
        skip_zero_taps=not (is_line or (isinstance(w, Known) and w.values().all())),
        missing_axes=other_axes(chosen, rank),
    )
    y_dtype = footprints.result_dtype(output_dtype, x_dtype, is_complex)
    if 0 in x_shape:
        return lambda *_: framework.empty(x_shape, y_dtype)
    return casting.make_job(framework, convolution, y_dtype, x, w, options)


def _named(input: ArrayLike, output: Any, *settings: Any) -> Array:
    return run_into(output, _named_job, one_operand(input), *settings)


@memoised
def _named_job(
    framework: Framework,
    x: Signature,
    options: Options,
    output_dtype: str | None,
    cval: complex,
    design: Callable[..., Job],
    *arguments: Any,
) -> Job:
    setting = Setting(framework, x, options, output_dtype or x[0], cval)
    return design(setting, len(x[1]), *arguments)


def _gaussian_passes(
    chosen: Shape, sigma: Any, order: Any, mode: Any, truncate: float, radius: Any
) -> list[Pass]:
    axes = by_axis(chosen, sigma=sigma, order=order, mode=mode, radius=radius)
    return [
        Pass(axis, taps.gaussian(sigma, order, truncate, radius), mode)
        for axis, sigma, order, mode, radius in axes
        if real("sigma", sigma) > _SMALLEST_SIGMA
    ]


def _gaussian(setting: Setting, rank: int, *arguments: Any) -> Job:
    *others, axes = arguments
    return passes.in_turn(setting, _gaussian_passes(chosen_axes(axes, rank), *others))


def _gaussian_line(
    setting: Setting,
    rank: int,
    sigma: float,
    order: int,
    mode: str,
    truncate: float,
    radius: int | None,
    axis: int,
) -> Job:
    line = taps.gaussian(sigma, order, truncate, radius)
    return passes.in_turn(setting, [Pass(chosen_axis(axis, rank), line, mode)])


def _extent(truncate: float = 4.0, radius: Any = None, **others: Any) -> tuple[float, Any]:
    if others:
        raise TypeError(f"{min(others)!r} is no keyword; the others are 'truncate' and 'radius'")
    return truncate, radius


def _derivatives(
    setting: Setting, rank: int, order: int, sigma: Any, mode: Any, axes: Any, *extent: Any
) -> Job:
    """As in SciPy, an axis's mode holds along all axes for the derivative along that one.

    SciPy's gradient also blurs the axes that were not chosen, if `sigma` has a value for them.
    """
    chosen, every, sigmas = chosen_axes(axes, rank), tuple(range(rank)), sigma
    is_for_every_axis = order == 1 and not (isinstance(sigma, tuple) and len(sigma) < rank)
    if len(chosen) < rank and not is_for_every_axis:
        given = dict(by_axis(chosen, sigma=sigma))
        sigmas = tuple(given.get(axis, 0) for axis in every)
    terms = [
        _gaussian_passes(
            every, sigmas, tuple(order * (each == axis) for each in every), own, *extent
        )
        for axis, own in by_axis(chosen, mode=mode)
    ]
    return (passes.magnitude if order == 1 else passes.summed)(setting, terms)


def _box(setting: Setting, rank: int, size: Any, mode: Any, origin: Any, axes: Any) -> Job:
    given = by_axis(chosen_axes(axes, rank), size=size, mode=mode, origin=origin)
    boxes = [Pass(axis, taps.box(int(size)), *rest) for axis, size, *rest in given if size > 1]
    return passes.in_turn(setting, boxes)


def _box_line(setting: Setting, rank: int, size: int, mode: str, origin: int, axis: int) -> Job:
    return passes.in_turn(setting, [Pass(chosen_axis(axis, rank), taps.box(size), mode, origin)])


def _edges(setting: Setting, rank: int, centre: int, axis: int, mode: Any) -> Job:
    """A flat area has no edge. Where sums round, that is exact only if the factors stay apart."""
    dtype, options = setting.x[0], setting.options
    is_exact = dtype in INTEGERS or (dtype == "float32" and setting.framework.gpu is None)
    if not is_exact and options.precision == "default":
        setting = setting._replace(options=options._replace(precision="strict"))
    axis, modes = chosen_axis(axis, rank), for_each(rank, "mode", mode)
    difference, smoothing = np.array([-1.0, 0, 1]), np.array([1.0, centre, 1])
    others = [Pass(other, smoothing, modes[other]) for other in range(rank) if other != axis]
    return passes.in_turn(setting, [Pass(axis, difference, modes[axis]), *others])


def _laplacian(setting: Setting, rank: int, mode: Any, axes: Any) -> Job:
    modes = by_axis(chosen_axes(axes, rank), mode=mode)
    return passes.crossed(setting, [Pass(axis, np.array([1.0, -2, 1]), own) for axis, own in modes])
