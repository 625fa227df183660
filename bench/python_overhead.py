"""Times what the package adds to a call whose plan is cached, and a call with a new length.

usage: python bench/python_overhead.py

The problems are tiny. A whole call is timed, and so are the C calls in it, made straight from the
binding; the difference of the medians is the overhead. On a GPU these are the host's times for
enqueuing. The last row of each kind is the median call on signals of 10,000 samples and more, each
of a new length, with 101 taps.
"""

import importlib
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

import olaconv
from olaconv import _olaconv, ndimage, nn, signal
from olaconv._execution import cache
from olaconv._frameworks.arrays import framework_of

Call = Callable[[], Any]


def kinds() -> Iterator[tuple[str, Callable[[Any], Any]]]:
    yield "NumPy", np.asarray
    with suppress(ImportError):
        torch = importlib.import_module("torch")
        yield "PyTorch, CPU", torch.as_tensor
        if olaconv.cuda_available():
            yield "PyTorch, GPU", lambda array: torch.as_tensor(array, device="cuda")
    with suppress(ImportError):
        if olaconv.cuda_available():
            yield "CuPy", importlib.import_module("cupy").asarray


def microseconds(call: Call, wait: Call) -> float:
    """Over too few calls to fill a GPU's queue."""
    wait()
    start = time.perf_counter()
    for _ in range(50):
        call()
    return (time.perf_counter() - start) / 50 * 1e6


def bare_call(call: Call, x: Any, w: Any, bias: Any = None) -> Call:
    """The work that `call` leaves to the library."""
    olaconv.cache_clear()
    y, framework = call(), framework_of(x)
    [[entry]] = cache._cache.table.values()
    workspace = framework.empty((max(entry.plan.callers_workspace_size, 1),), "uint8")
    arrays = (x, w, y, workspace)
    data, values, result, scratch = map(framework.address, arrays)
    biases = 0 if bias is None else framework.address(bias)
    plan, taps = entry.plan, _olaconv.Filter(entry.plan, values, biases, 0)
    new_values = 0 if framework.gpu is None else values

    def run(alive: object = arrays) -> None:
        plan.execute(taps, data, result, scratch, 0, new_values, biases)

    return run


def report(kind: str, convert: Callable[[Any], Any]) -> None:
    x, w, row, bias = (convert(np.ones(shape, "float32")) for shape in [(8, 8), (3, 3), 3, 1])
    maps, weight = x[None, None], w[None, None]
    wait = framework_of(x).synchronise
    calls: list[tuple[Callable[..., Any], tuple[Any, ...]]] = [
        (signal.convolve, (x, w)),
        (signal.fftconvolve, (x, w)),
        (signal.convolve2d, (x, w)),
        (ndimage.convolve, (x, w)),
        (ndimage.convolve1d, (x, row)),
        (nn.conv2d, (maps, weight, bias)),
    ]
    for function, operands in calls:
        name = f"{function.__module__.removeprefix('olaconv.')}.{function.__name__}"
        call = partial(function, *operands)
        pair = (call, bare_call(call, *operands))
        rounds = [[microseconds(each, wait) for each in pair] for _ in range(101)]
        whole, bare = np.median(rounds, axis=0)
        print(f"{kind:14}{name:20}{whole:8.1f}{bare:8.1f}{whole - bare:10.1f}")

    samples, taps = (convert(np.ones(length, "float32")) for length in (10_200, 101))
    times = []
    for part in [samples[:length] for length in range(10_000, len(samples))]:
        start = time.perf_counter()
        signal.fftconvolve(part, taps)
        times.append(time.perf_counter() - start)
    print(f"{kind:14}{'a new length':20}{np.median(times) * 1e6:8.1f}")


if __name__ == "__main__":
    print(f"{'microseconds':34}{'whole':>8}{'in C':>8}{'overhead':>10}")
    for name, converter in kinds():
        report(name, converter)
