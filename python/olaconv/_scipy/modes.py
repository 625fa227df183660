"""The modes of `scipy.signal`, as windows on the full convolution."""

import math
from collections.abc import Iterable
from typing import Literal

from .._problem.structs import Shape
from .axes import Convolution

Role = Literal["samples", "taps", "neither"]  # of an operand, once any swap has been made


def _window(samples: int, taps: int, mode: str, centres_late: bool = False) -> tuple[int, int]:
    """Where a mode's outputs start in the full convolution, and how many there are.

    With an even number of taps, `same` has two possible centres; `centres_late` takes the second.
    """
    if mode == "full":
        return 0, samples + taps - 1
    if mode == "same":
        return taps // 2 if centres_late else (taps - 1) // 2, samples
    return min(samples, taps) - 1, abs(samples - taps) + 1


def _should_swap(x_shape: Shape, w_shape: Shape, mode: str, axes: Iterable[int]) -> bool:
    """Convolution commutes, and is faster with the smaller operand as the filter."""
    if mode not in ("full", "valid", "same"):
        raise ValueError(f"acceptable mode flags are 'valid', 'same', or 'full', not {mode!r}")
    pairs = [(x_shape[axis], w_shape[axis]) for axis in axes]
    if mode == "valid" and any(n < k for n, k in pairs) and any(n > k for n, k in pairs):
        raise ValueError(
            "For 'valid' mode, one must be at least as large as the other in every dimension, "
            f"but the shapes are {tuple(x_shape)} and {tuple(w_shape)}"
        )
    x_size, w_size = math.prod(n for n, _ in pairs), math.prod(k for _, k in pairs)
    return (w_size, math.prod(w_shape)) > (x_size, math.prod(x_shape))


def _pads(windows: list[tuple[int, int]], filter_shape: Shape) -> Shape:
    return tuple(taps - 1 - start for (start, _), taps in zip(windows, filter_shape, strict=True))


def along_every_axis(
    operation: str,
    x_shape: Shape,
    w_shape: Shape,
    mode: str,
    boundary: str = "constant",
    fill: complex = 0.0,
    is_2d: bool = False,
) -> tuple[Convolution, bool]:
    """For the functions that convolve along every axis; and whether the operands change places."""
    swaps = _should_swap(x_shape, w_shape, mode, range(len(x_shape)))
    if mode == "valid":
        boundary, fill = "constant", 0.0
    swaps = swaps and boundary == "constant" and fill == 0
    correlates = operation == "correlate"
    windows = [
        _window(samples, taps, mode, centres_late=is_2d and correlates)
        for samples, taps in zip(x_shape, w_shape, strict=True)
    ]
    shape = tuple(length for _, length in windows)
    pads = _pads(windows, x_shape if swaps else w_shape)
    return Convolution(operation, shape, pads, (), boundary, fill, conjugate=correlates), swaps


def operand_times_padding(x_shape: Shape, mode: str, swaps: bool, is_2d: bool) -> Role:
    """The operand that SciPy's direct sums multiply by the zeros outside the other one.

    It is `in2`, with two exceptions in `convolve` and `correlate`. The full mode makes it the
    smaller operand. And 1-D arrays go to NumPy, which adds no zeros, unless `same` has a longer
    `in2`.
    """
    if not is_2d and (mode == "full" or not swaps):
        return "neither" if len(x_shape) == 1 else "taps"
    return "samples" if swaps else "taps"


def along_chosen_axes(
    x_shape: Shape, w_shape: Shape, mode: str, chosen: Shape
) -> tuple[Convolution, bool, bool]:
    """For the functions that broadcast along the other axes.

    Also returns whether the operands change places, and whether anything is summed.
    """
    shared = [axis for axis in range(len(x_shape)) if min(x_shape[axis], w_shape[axis]) > 1]
    summed = [axis for axis in shared if axis in chosen]
    paired = tuple(axis for axis in shared if axis not in chosen)
    if any(x_shape[axis] != w_shape[axis] for axis in paired):
        raise ValueError(
            f"incompatible shapes for in1 and in2: {tuple(x_shape)} and {tuple(w_shape)}"
        )
    swaps = _should_swap(x_shape, w_shape, mode, summed)
    windows = [
        (0, samples) if axis in paired else _window(samples, taps, mode)
        for axis, (samples, taps) in enumerate(zip(x_shape, w_shape, strict=True))
    ]
    shape = tuple(length for _, length in windows)
    convolution = Convolution(
        "convolve",
        shape,
        _pads(windows, x_shape if swaps else w_shape),
        paired,
        non_finite="spread",
    )
    return convolution, swaps, bool(summed)
