"""The types that a `Plan` works in, and its weights as one array."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from .._frameworks.arrays import to_framework
from .._frameworks.base import Array, Framework
from .._problem.dtypes import COMPLEX, FLOATING, HALVES, SAMPLES, promote
from .._problem.structs import Shape

Weights = ArrayLike | Sequence[ArrayLike]

_DOUBLES = frozenset(["float64", "complex128"])


class PlanTypes(NamedTuple):
    input: str
    output: str
    working: str  # the weights and the bias are those that suit data of this type


def plan_types(
    data: str, output: str | None, sums: str | None, has_complex_operand: bool, separable: bool
) -> PlanTypes:
    """`output` and `sums` are as the user asks for them."""
    for name, dtype in (("the input", data), ("output_dtype", output or data)):
        if dtype not in FLOATING | SAMPLES:
            raise NotImplementedError(
                f"{name} is {dtype}; a Plan takes integers of 8 or 16 bits, and only "
                "olaconv.signal and olaconv.ndimage take others"
            )
    if sums not in (None, "float32", "float64", *COMPLEX):
        raise ValueError(f"sum_dtype is {sums}; it must be float32 or float64, or their complex")
    is_double = not _DOUBLES.isdisjoint((data, output, sums))
    if is_double and sums is not None and sums not in _DOUBLES:
        raise ValueError(f"sum_dtype is {sums}, which is narrower than the input or the output")
    if has_complex_operand or output in COMPLEX:
        data = promote("float32" if data in HALVES | SAMPLES else data, "complex64")
    working = "float32" if data in SAMPLES or (separable and data in HALVES) else data
    return PlanTypes(data, output or data, promote(working, "float64") if is_double else working)


def gather_weights(framework: Framework, weights: Any, separable: bool) -> tuple[Array, Shape]:
    """The weights, with any factors one after another, and the shape of the whole filter."""
    if not separable:
        w = to_framework(framework, weights)
        return w, tuple(w.shape)
    factors = [to_framework(framework, factor) for factor in weights]
    shapes = [tuple(factor.shape) for factor in factors]
    if () in shapes or len({shape[:-1] for shape in shapes}) != 1:
        raise ValueError(
            f"the factors have the shapes {shapes}; there must be an array for each axis, and they "
            "may differ only in their last length"
        )
    return framework.module.concatenate(factors, -1), (*shapes[0][:-1], *(s[-1] for s in shapes))
