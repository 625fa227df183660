"""Memoises the argument checks of the public functions, which keeps a repeated call short.

Each function has a `make_job` step that checks its arguments and works out its geometry. That step
sees the operands' signatures (type, shape and strides) and not their values, so it is memoised. It
returns a job: a function that takes the arrays and does the work.
"""

import types
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from .. import _olaconv
from .._frameworks.arrays import common_framework, framework_of, to_common_framework
from .._frameworks.base import NUMPY, Array, Framework, Signature
from .constants import Known
from .options import current_options

Job = Callable[..., Array]
Weights = Signature | Known
Operands = tuple[Framework, tuple[Array, ...], tuple[Weights, ...]]

# A job may hold known weights, so these two bound that memory.
memoised = lru_cache(maxsize=1024, typed=True)
_MOST_KNOWN_BYTES = 1 << 16

_PLAIN = frozenset([type(None), bool, int, float, complex, str, types.FunctionType])


def _hashable(value: Any) -> Any:
    if _olaconv.has_only((value,), _PLAIN):
        return value
    if hasattr(value, "tolist"):  # which a tensor needs, since it hashes by identity
        framework_of(value).refuse_gradient(value, "an argument other than the data and the filter")
        value = value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(map(_hashable, value))
    return value


def hashable(settings: tuple[Any, ...]) -> tuple[Any, ...]:
    """With lists and arrays as tuples, and array scalars as numbers."""
    return settings if _olaconv.has_only(settings, _PLAIN) else tuple(map(_hashable, settings))


def one_operand(value: Any) -> Operands:
    framework = framework_of(value).for_operands(value)
    x = framework.as_array(value)
    return framework, (x,), (framework.signature(x),)


def two_operands(data: Any, weights: Any) -> Operands:
    """Small host weights stay there beside a GPU's data, and are `Known`."""
    framework = framework_of(data)
    if signatures := framework.ready_signatures(data, weights):
        return framework, (data, weights), signatures
    framework = common_framework(data, weights).for_operands(data, weights)
    x = framework.as_array(data)
    if framework.gpu is not None and framework_of(weights) is NUMPY:
        weights = NUMPY.as_array(weights)
        if weights.nbytes <= _MOST_KNOWN_BYTES:
            framework.refuse_capture("copy an operand from the host")
            return framework, (x, weights), (framework.signature(x), Known.of(weights))
    w = framework.as_array(weights)
    return framework, (x, w), (framework.signature(x), framework.signature(w))


def run_on(make_job: Callable[..., Job], operands: Operands, *settings: Any) -> Array:
    """Runs the job that `make_job` gives for these operands and the current options."""
    framework, arrays, signatures = operands
    job = make_job(framework, *signatures, current_options(), *hashable(settings))
    return framework.call(job, *arrays)


def run(make_job: Callable[..., Job], first: Any, second: Any, *settings: Any) -> Array:
    """Runs the job that `make_job` gives for these operands and the current options."""
    framework = framework_of(first)
    if not (signatures := framework.ready_signatures(first, second)):
        framework, first, second = to_common_framework(first, second)
        signatures = framework.signature(first), framework.signature(second)
    job = make_job(framework, *signatures, current_options(), *hashable(settings))
    return framework.call(job, first, second)
