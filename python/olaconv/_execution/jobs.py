"""Keeps a repeated call short.

Each function checks its arguments and works out its geometry in a `prepare` step, which sees only
the operands' signatures. That step is memoised, and returns a job that takes the arrays.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from .._frameworks.arrays import adopt_pair
from .._frameworks.base import Array
from .options import current_options

Job = Callable[..., Array]

memoised = lru_cache(maxsize=4096, typed=True)

_PLAIN = frozenset([type(None), bool, int, float, complex, str, tuple])


def _frozen(value: Any) -> Any:
    if hasattr(value, "tolist"):  # which a tensor needs, since it hashes by identity
        value = value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(map(_frozen, value))
    return value


def frozen(settings: tuple[Any, ...]) -> tuple[Any, ...]:
    """With lists and arrays as tuples, and array scalars as numbers."""
    return settings if _PLAIN.issuperset(map(type, settings)) else tuple(map(_frozen, settings))


def run(prepare: Callable[..., Job], first: Any, second: Any, *settings: Any) -> Array:
    framework, x, w = adopt_pair(first, second)
    signature = framework.signature
    job = prepare(framework, signature(x), signature(w), current_options(), *frozen(settings))
    return framework.call(job, x, w)
