"""Memoises the argument checks of the public functions, which keeps a repeated call short.

Each function has a `make_job` step that checks its arguments and works out its geometry. That step
sees the operands' signatures (type, shape and strides) and not their values, so it is memoised. It
returns a job: a function that takes the arrays and does the work.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from .._frameworks.arrays import to_common_framework
from .._frameworks.base import Array
from .options import current_options

Job = Callable[..., Array]

memoised = lru_cache(maxsize=4096, typed=True)

_PLAIN = frozenset([type(None), bool, int, float, complex, str, tuple])


def _hashable(value: Any) -> Any:
    if hasattr(value, "tolist"):  # which a tensor needs, since it hashes by identity
        value = value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(map(_hashable, value))
    return value


def hashable(settings: tuple[Any, ...]) -> tuple[Any, ...]:
    """With lists and arrays as tuples, and array scalars as numbers."""
    return settings if _PLAIN.issuperset(map(type, settings)) else tuple(map(_hashable, settings))


def run(make_job: Callable[..., Job], first: Any, second: Any, *settings: Any) -> Array:
    """Runs the job that `make_job` gives for these operands and the current options."""
    framework, x, w = to_common_framework(first, second)
    signature = framework.signature
    job = make_job(framework, signature(x), signature(w), current_options(), *hashable(settings))
    return framework.call(job, x, w)
