"""Exact convolutions of whole numbers, by way of the library's float64 ones.

No sum exceeds B = max|x| * sum|w|. A float64 FFT errs by at most 128 * 2^-53 * B, as
docs/accuracy.md has it, which rounding removes while it is under one half. Operands with a larger B
are split into limbs of a few bits each, as in long multiplication:

    x = sum of x_i * 2^(i * a),   w = sum of w_j * 2^(j * b)
    x * w = sum over i and j of (x_i * w_j) * 2^(i * a + j * b)

Each pair of limbs is convolved exactly, and the results are shifted and added.
"""

import math
from typing import NamedTuple

from .._frameworks.base import Array, Framework
from .._problem.dtypes import INTEGERS, ITEM_SIZES, largest_magnitude
from .._problem.structs import Options
from . import floats
from .axes import Convolution

_FFT_BITS = 45  # an FFT is exact while B is below 2 to this power
_DIRECT_BITS = 53  # and so are direct sums
_FEW_TAPS = 64  # one pass of direct sums then costs less than a pass for each pair of limbs


class _Limbs(NamedTuple):
    """How the bits of an operand are divided."""

    bits: int  # of its largest magnitude
    width: int  # of each limb

    @property
    def shifts(self) -> range:
        return range(0, self.bits, self.width)

    def of(self, value: Array, shift: int, is_unsigned: bool = False) -> Array:
        """One limb of an int or an int64 array. Only the highest limb has a sign."""
        if shift != self.shifts[-1]:
            return (value >> shift) & ((1 << self.width) - 1)
        if is_unsigned:  # as int64, its top bit has become a sign, which the shift would copy
            return (value >> shift) & ((1 << (self.bits - shift)) - 1)
        return value >> shift


def _pairs(x: _Limbs, w: _Limbs, kept_bits: int) -> list[tuple[int, int]]:
    """The shifts of the limbs whose products reach the bits that are kept, highest first."""
    pairs = [(i, j) for i in x.shifts for j in w.shifts if i + j < kept_bits]
    return sorted(pairs, key=sum, reverse=True)


def _bits(magnitude: float) -> int:
    return max(1, int(magnitude).bit_length())


def _split(
    x_largest: float, w_largest: float, w_sum: float, taps: int, kept_bits: int
) -> tuple[_Limbs, _Limbs]:
    """The limbs that take the fewest convolutions, each of which an FFT does exactly."""
    # Rounded to a float, a uint64 can be 2^64, which has a 65th bit.
    x_bits, w_bits = min(_bits(x_largest), 64), min(_bits(w_largest), 64)
    choices = []
    for x_width in {-(-x_bits // count) for count in range(1, x_bits + 1)}:
        room = _FFT_BITS - x_width  # for the sum of one limb of the weights
        w_width = w_bits if _bits(w_sum) <= room else room - _bits(taps)
        if w_width > 0:
            choices.append((_Limbs(x_bits, x_width), _Limbs(w_bits, w_width)))

    def cost(choice: tuple[_Limbs, _Limbs]) -> tuple[int, int]:
        x, w = choice
        return sum(len(range(0, min(w.bits, kept_bits - i), w.width)) for i in x.shifts), -x.width

    return min(choices, key=cost)


def wrapped(value: int) -> int:
    """The int64 that has the same low 64 bits."""
    return (value + 2**63) % 2**64 - 2**63


def are_whole(framework: Framework, x_dtype: str, w: Array, fill: float) -> bool:
    """Whether the weights and the fill value are whole numbers that `convolve` takes."""
    if not (abs(fill) < 2**64 and fill == int(fill)):
        return False
    if framework.names[w.dtype] in INTEGERS:
        return True
    # Reading a GPU's weights makes the host wait, which only data too wide for float64 is worth.
    if framework.gpu is not None and ITEM_SIZES[x_dtype] < 8:
        return False
    framework.refuse_capture("read whether the weights are whole numbers")
    w = framework.cast(w, "float64")
    return bool(((w == w.round()) & (abs(w) < 2.0**63)).all())


def convolve(
    framework: Framework,
    convolution: Convolution,
    dtype: str,
    direct: bool,
    options: Options,
    x: Array,
    w: Array,
) -> Array:
    """Returns the sums as `dtype`, in which they wrap round if it is an integer type."""

    def exactly(x: Array, w: Array, fill: int) -> Array:
        # The bounds below keep a bare FFT within a half of every sum.
        filled = convolution._replace(fill=float(fill), non_finite="spread")
        types = floats.all_in("float64", "float64")
        y = floats.convolve_in(framework, filled, types, direct, options, x, w)
        return framework.module.round(y, out=y)

    x_dtype, w_dtype = framework.names[x.dtype], framework.names[w.dtype]
    x_floats, w_floats = framework.cast(x, "float64"), framework.cast(w, "float64")
    fill, taps = int(convolution.fill.real), math.prod(w.shape)
    x_largest = max(largest_magnitude(x_dtype), abs(fill))
    w_sum = largest_magnitude(w_dtype) * taps
    if x_largest * w_sum >= 2**_FFT_BITS:  # the types leave it open, so a GPU must be waited for
        framework.refuse_capture("read wide integers to bound their sums")
        x_largest = max(-float(x_floats.min()), float(x_floats.max()), abs(fill))
        w_sum = float(abs(w_floats).sum())
    bound = x_largest * w_sum
    if 2**_FFT_BITS <= bound < 2**_DIRECT_BITS:
        direct = direct or options.algorithm == "direct" or taps <= _FEW_TAPS
    if bound < 2 ** (_DIRECT_BITS if direct else _FFT_BITS):
        return floats.convert(framework, exactly(x_floats, w_floats, fill), dtype)

    # An integer keeps only its low bits, so int64 sums may overflow. Other types need every bit.
    # Added from the highest limbs down, float64 sums round only where the result itself must.
    wraps = dtype in INTEGERS and dtype != "bool"
    kept_bits = 8 * ITEM_SIZES[dtype] if wraps else 128
    x_limbs, w_limbs = _split(x_largest, float(abs(w_floats).max()), w_sum, taps, kept_bits)
    del x_floats, w_floats
    x, w = framework.cast(x, "int64"), framework.cast(w, "int64")
    total: Array = 0
    for i, j in _pairs(x_limbs, w_limbs, kept_bits):
        part = exactly(
            x_limbs.of(x, i, x_dtype == "uint64" and x_limbs.bits == 64),
            w_limbs.of(w, j, w_dtype == "uint64" and w_limbs.bits == 64),
            x_limbs.of(fill, i),
        )
        total += framework.cast(part, "int64") << (i + j) if wraps else part * 2.0 ** (i + j)
    return framework.cast(total, dtype)
