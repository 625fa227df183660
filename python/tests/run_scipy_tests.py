"""Runs SciPy's own installed tests of the functions that olaconv has, with those in their place.

The arguments are pytest's. With `-m ""` it also runs the thousands that SciPy marks as slow.
"""

import inspect
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any

import pytest
import scipy.ndimage
import scipy.signal

import olaconv

MODULES = [
    "scipy.signal.tests.test_signaltools",
    "scipy.signal.tests.test_upfirdn",
    "scipy.ndimage.tests.test_filters",
]
NAMES = [*olaconv.signal.__all__, *olaconv.ndimage.__all__, "_validate_complex", "UpFIRDnCase"]
MENTION = re.compile(rf"\b({'|'.join(NAMES)})\b|_random_factors|_test_data")

# These must fail, with this exception.
DIFFERENT = {
    r"test_convolve_longdtype_input": (NotImplementedError, "olaconv has no long double"),
    r"test_gaussian_filter_float16": (pytest.fail.Exception, "olaconv takes float16"),
}

calls: Counter[str] = Counter()


def counted(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        calls[f"{function.__module__}.{function.__name__}"] += 1
        return function(*arguments, **keywords)

    return call


REPLACEMENTS = {
    getattr(theirs, name): counted(getattr(ours, name))
    for theirs, ours in [(scipy.signal, olaconv.signal), (scipy.ndimage, olaconv.ndimage)]
    for name in ours.__all__
}


def replace_in(names: dict[str, Any]) -> None:
    for name, value in names.items():
        if inspect.isfunction(value) and value in REPLACEMENTS:
            names[name] = REPLACEMENTS[value]


@cache
def mentions_them(function: Callable[..., Any]) -> bool:
    return bool(MENTION.search(inspect.getsource(function)))


def parameters(item: pytest.Function) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def is_about_them(item: pytest.Function) -> bool:
    functions = filter(inspect.isfunction, parameters(item).values())
    return mentions_them(item.function) or any(each in REPLACEMENTS for each in functions)


class Swap:
    """It waits for collection, during which SciPy looks its functions up in tables of its own."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        items[:] = filter(is_about_them, items)
        for item in items:
            replace_in(parameters(item))
            for pattern, (error, reason) in DIFFERENT.items():
                if re.match(pattern, item.name):
                    item.add_marker(pytest.mark.xfail(reason=reason, raises=error, strict=True))
        # One test wants the same bits from `decimate` as from the functions that it calls.
        callers = {scipy.signal, scipy.ndimage, inspect.getmodule(scipy.signal.decimate)}
        for module in callers | {item.module for item in items}:
            replace_in(vars(module))

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self) -> Iterator[None]:
        yield
        print(f"\nolaconv took {calls.total()} calls, to {len(calls)} functions")


def main() -> int:
    arguments = ["--pyargs", *MODULES, "-m", "not slow", *sys.argv[1:]]
    status = pytest.main(arguments, plugins=[Swap()])
    return int(status) or int(len(calls) != len(REPLACEMENTS))


if __name__ == "__main__":
    sys.exit(main())
