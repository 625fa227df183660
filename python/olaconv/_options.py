"""How a problem is solved: by what a `with olaconv.options(...)` block has set."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from . import _core

if TYPE_CHECKING:
    from typing_extensions import Unpack


class OptionValues(TypedDict, total=False):
    backend: Literal["auto", "cpu", "cuda"]
    algorithm: Literal["auto", "direct", "fft"]
    precision: Literal["default", "strict", "fast"]
    effort: Literal["estimate", "measure"]
    solver: str | None
    device: int | None
    threads: int | None
    workspace_limit: int | None
    device_memory_limit: int | None


class Options(NamedTuple):
    backend: str = "auto"
    algorithm: str = "auto"
    precision: str = "default"
    effort: str = "estimate"
    solver: str | None = None
    device: int | None = None
    threads: int | None = None
    workspace_limit: int | None = None
    device_memory_limit: int | None = None
    # Each function has its own, so no block sets these.
    non_finite: str = "spread"
    filter_use: str = "many"


_LOWEST = {"device": 0, "threads": 1, "workspace_limit": 0, "device_memory_limit": 1}
_DEFAULTS = Options()
_current = ContextVar("olaconv.options", default=_DEFAULTS)
current_options = _current.get


def options_with(values: Mapping[str, Any]) -> Options:
    """The current options, with a user's changes."""
    for name, value in values.items():
        if name not in OptionValues.__annotations__:
            raise TypeError(
                f"there is no option {name!r}; there are {', '.join(OptionValues.__annotations__)}"
            )
        if name in _LOWEST and value is not None and operator.index(value) < _LOWEST[name]:
            raise ValueError(f"{name} is {value}; it must be None or at least {_LOWEST[name]}")
    changed = current_options()._replace(**values)
    _core.check_options(changed)
    return changed


def placed(options: Options, gpu: int | None) -> Options:
    """Arrays on a GPU are convolved there, wherever the options send host arrays."""
    return options if gpu is None else options._replace(backend="auto", device=gpu)


@contextmanager
def options(**values: Unpack[OptionValues]) -> Iterator[None]:
    """Sets options for the calls that this thread or task makes inside a `with` block.

    backend: where host arrays are convolved; by default, wherever is expected to be faster.
    algorithm: "direct" keeps each output's rounding error in step with the samples under it.
    precision: "strict" keeps float32 off tensor cores; "fast" may round operands to 11 bits.
    effort: "measure" times the likely solvers when a problem is first seen.
    solver: one of the library's solvers, by name.
    device: the ordinal of a GPU, to which host arrays of any size are then sent.
    threads: the most that work on the host; by default, one for each processor.
    workspace_limit, device_memory_limit: in bytes.
    """
    token = _current.set(options_with(values))
    try:
        yield
    finally:
        _current.reset(token)


def cuda_available() -> bool:
    """Whether this build has the CUDA backend and this machine a GPU for it. It starts CUDA."""
    try:
        _core.check_backend("cuda")
    except RuntimeError:
        return False
    return True
