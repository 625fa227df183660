"""Streams and allocators."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import scipy.ndimage
from support import (
    CUPY,
    TORCH_CUDA,
    Kind,
    assert_matches,
    need_gpu,
    new_stream,
    on_the_gpu,
    random_array,
)

import olaconv
from olaconv import ndimage, nn, signal

SPIN = """extern "C" __global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}"""


def stall(kind: Kind, cycles: int = 400_000_000) -> None:
    """Keeps the current stream busy."""
    if kind is CUPY:
        kind.module.RawKernel(SPIN, "spin")((1,), (1,), (np.int64(cycles),))
    else:
        kind.module.cuda._sleep(cycles)


def is_busy(kind: Kind, stream: Any) -> bool:
    return not (stream.done if kind is CUPY else stream.query())


def bytes_allocated(kind: Kind, call: Callable[[], Any]) -> int:
    """All that the framework's allocator hands out during a call."""
    cuda = kind.module.cuda
    if kind is TORCH_CUDA:
        before = cuda.memory_stats()["requested_bytes.all.allocated"]
        call()
        return int(cuda.memory_stats()["requested_bytes.all.allocated"] - before)
    sizes: list[int] = []

    def allocate(size: int) -> Any:
        sizes.append(size)
        return kind.module.get_default_memory_pool().malloc(size)

    with cuda.using_allocator(allocate):
        call()
    return sum(sizes)


CALLS: dict[str, Callable[[Any, Any], Any]] = {
    "signal": lambda x, w: signal.convolve(x, w, "valid"),
    "ndimage": lambda x, w: ndimage.convolve(x, w),
    "nn": lambda x, w: nn.conv2d(x[None], w[None, None]),
}


@on_the_gpu
@pytest.mark.parametrize("algorithm", ["direct", "fft"])
@pytest.mark.parametrize("name", CALLS)
def test_calls_follow_their_streams_without_waiting(kind: Kind, algorithm: Any, name: str) -> None:
    streams = [
        (*new_stream(kind), *(kind.array(np.ones((size, size), "f")) for size in (300, 9)))
        for _ in range(2)
    ]
    with olaconv.options(algorithm=algorithm):
        for cycles in (1, 400_000_000):  # the first round plans, and loads every kernel
            results = []
            for number, (stream, context, x, w) in enumerate(streams):
                with context:
                    x[...], w[...] = 0, 0
                    stall(kind, cycles)
                    x[...] = 1
                    for value in (2 * number + 1, 2 * number + 2):
                        w[...] = value
                        results.append(CALLS[name](x, w))
                assert cycles == 1 or is_busy(kind, stream)
            for stream, *_ in streams:
                stream.synchronize()
            for value, y in enumerate(map(kind.to_numpy, results), 1):
                assert_matches(y, np.full_like(y, 81 * value))
            del y


@on_the_gpu
def test_views_are_not_copied(kind: Kind) -> None:
    x, w = kind.array(np.ones((1000, 1000), "f"))[:, ::2].T, kind.array(np.ones((3, 3), "f"))
    output = kind.array(np.zeros(x.shape, "f"))
    assert bytes_allocated(kind, lambda: ndimage.convolve(x, w, output)) < 100_000
    assert (kind.to_numpy(output) == 9).all()


@on_the_gpu
def test_the_workspace_is_the_frameworks(kind: Kind) -> None:
    x, out = kind.array(np.ones((500, 500))), kind.array(np.zeros((470, 470)))
    plan = olaconv.Plan(
        x, np.ones((31, 31)), operation="convolve", mode="valid", solver="cuda-passes"
    )
    assert bytes_allocated(kind, lambda: plan(x, out)) > 8 * 500 * 500
    assert_matches(kind.to_numpy(out), np.full((470, 470), 961.0))


def test_numpy_arrays_can_go_through_the_gpu() -> None:
    need_gpu()
    random = np.random.default_rng(0)
    x, w = random_array(random, (900, 1100), "f"), random_array(random, (7, 6), "f")
    assert olaconv.Plan(x, w, operation="convolve", mode="same", backend="cuda").backend == "cuda"
    with olaconv.options(backend="cuda"):
        for taps in (w, -w):
            assert_matches(ndimage.convolve(x, taps), scipy.ndimage.convolve(x, taps))


@on_the_gpu
def test_gpu_arrays_stay_there_when_host_arrays_go_to_the_cpu(kind: Kind) -> None:
    x, w = kind.array(np.ones((40, 50), "f")), kind.array(np.ones((3, 3), "f"))
    with olaconv.options(backend="cpu"):
        y = ndimage.convolve(x, w)
    assert y.device == x.device
    assert_matches(kind.to_numpy(y), np.full((40, 50), 9, "f"))
