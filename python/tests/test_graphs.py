"""Calls that a CUDA graph captures."""

import copy
import ctypes
import gc
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
from support import (
    CUPY,
    TORCH_CUDA,
    Kind,
    assert_matches,
    new_stream,
    on_the_gpu,
    random_array,
    run_program,
)

import olaconv
from olaconv import ndimage, nn, signal
from olaconv._cuda import graphs


class Graph:
    """Captures `work` after one warm-up call. CuPy's stream waits for the default one."""

    def __init__(self, kind: Kind, work: Callable[[], Any]) -> None:
        self.kind, cuda = kind, kind.module.cuda
        work()
        self.wait()
        if kind is CUPY:
            with cuda.Stream() as self.stream:
                self.stream.begin_capture()
                try:
                    self.result = work()
                finally:
                    self.graph = self.stream.end_capture()
        else:
            self.graph = cuda.CUDAGraph()
            with cuda.graph(self.graph):
                self.result = work()

    def wait(self) -> None:
        cuda = self.kind.module.cuda
        (cuda.runtime.deviceSynchronize if self.kind is CUPY else cuda.synchronize)()

    def replay_among_other_arrays(self) -> None:
        """Those take whatever memory has been freed, in blocks of many sizes."""
        olaconv.cache_clear()
        gc.collect()
        module, is_cupy = self.kind.module, self.kind is CUPY
        with self.stream if is_cupy else module.no_grad():
            where = {} if is_cupy else {"device": "cuda"}
            others = [
                module.zeros(1 << bits, **where) for bits in range(21, 5, -1) for _ in range(4)
            ]
            self.wait()
            self.graph.launch() if is_cupy else self.graph.replay()
            self.wait()
            assert not any(bool(other.any()) for other in others)


CALLS: dict[str, Callable[[Any, Any], Any]] = {
    "signal": lambda x, w: signal.convolve(x, w, "same"),
    "swapped": lambda x, w: signal.correlate2d(w, x),
    "line": lambda x, w: signal.correlate(x[0], w[0]),
    "ndimage": lambda x, w: ndimage.convolve(x, w),
    "into a view": lambda x, w: ndimage.convolve(x[:, ::2], w, output=(x + 0)[:, ::2]),
    "layers": lambda x, w: nn.conv2d(nn.conv2d(x[None], w[None, None], padding=15), -w[None, None]),
}


@on_the_gpu
@pytest.mark.parametrize("algorithm", ["direct", "fft"])
@pytest.mark.parametrize(("data", "weights"), [("f4", "f4"), ("f4", "f8"), ("f8", "f8")])
def test_functions_replay_on_new_values(
    kind: Kind, algorithm: Any, data: str, weights: str
) -> None:
    random = np.random.default_rng(0)
    shapes = [((300, 400), data), ((31, 31), weights)]
    x, w = (kind.array(random_array(random, *each)) for each in shapes)
    with olaconv.options(algorithm=algorithm):
        graph = Graph(kind, lambda: [call(x, w) for call in CALLS.values()])
        for _ in range(2):
            x[...], w[...] = (kind.array(random_array(random, *each)) for each in shapes)
            graph.replay_among_other_arrays()
            for name, actual in zip(CALLS, graph.result, strict=True):
                assert_matches(kind.to_numpy(actual), kind.to_numpy(CALLS[name](x, w)), name)


@on_the_gpu
def test_a_graph_keeps_its_plan_and_sees_updates(kind: Kind) -> None:
    wide, out = kind.array(np.ones((1024, 1200), "f")), kind.array(np.zeros((770, 770), "f"))
    plans = [olaconv.Plan(wide[:, :1024], np.ones((255, 255)), operation="convolve", mode="valid")]
    x = kind.array(np.ones((1024, 1024), "f"))
    graph = Graph(kind, lambda: plans[0](x, out))
    for width in range(1025, 1100):  # which pushes the captured strides out of the plan
        plans[0](kind.array(np.ones((1024, width), "f"))[:, :1024])
    plans[0].update(np.full((255, 255), 2))
    plans.clear()
    graph.replay_among_other_arrays()
    assert_matches(kind.to_numpy(out), np.full((770, 770), 2 * 255 * 255, "f"))


@on_the_gpu
def test_what_a_graph_kept_goes_with_it(kind: Kind) -> None:
    x, w = kind.array(np.ones((64, 64), "f")), kind.array(np.ones((5, 5), "f"))
    graph = Graph(kind, lambda: ndimage.convolve(x, w))
    kept = weakref.ref(graphs._captures[max(graphs._captures)])
    graph.replay_among_other_arrays()
    assert kept() is not None
    del graph
    for _ in range(10_000):
        ndimage.convolve(x, w)
        if kept() is None:
            break
        time.sleep(0.001)
    assert kept() is None


@on_the_gpu
def test_what_cannot_be_replayed_is_refused_and_the_capture_goes_on(kind: Kind) -> None:
    x, w = kind.array(np.ones(64, "f")), kind.array(np.ones(5, "f"))
    wide, plan = (
        kind.array(np.ones(64, "i8")),
        olaconv.Plan(x, w, operation="convolve", mode="same"),
    )
    strided, captures = kind.array(np.ones(128, "f"))[::2], iter([False, True])
    refused: dict[str, Callable[[], Any]] = {
        "from the host": lambda: signal.convolve(x, [1, 2]),
        "wide integers": lambda: signal.convolve(wide, wide),
        "make a Plan": lambda: olaconv.Plan(x, w, operation="convolve", mode="same"),
        "strides": lambda: plan(strided),
    }

    def work() -> Any:
        for cause, call in refused.items() if next(captures) else ():
            with pytest.raises(RuntimeError, match=cause):
                call()
        return ndimage.convolve(x, w)

    graph = Graph(kind, work)
    graph.replay_among_other_arrays()
    assert_matches(kind.to_numpy(graph.result), np.full(64, 5, "f"))


def test_another_threads_plans_leave_a_capture_valid() -> None:
    x, captures = TORCH_CUDA.array(np.ones(4)), iter([False, True])

    def plan_and_free() -> Any:
        with olaconv.options(backend="cuda"):
            y = ndimage.convolve(np.ones((900, 900)), np.ones((31, 31)))
        olaconv.cache_clear()
        return y

    def work() -> Any:
        with ThreadPoolExecutor(1) as pool:
            return x + 1, pool.submit(plan_and_free).result() if next(captures) else None

    graph = Graph(TORCH_CUDA, work)
    graph.replay_among_other_arrays()
    assert_matches(TORCH_CUDA.to_numpy(graph.result[0]), np.full(4, 2.0))
    assert_matches(graph.result[1], np.full((900, 900), 961.0))


@on_the_gpu
@pytest.mark.parametrize("step", ["Plan", "layout", "update", "Streaming"])
def test_another_threads_set_up_leaves_a_global_capture_valid(kind: Kind, step: str) -> None:
    """PyTorch captures in the global mode. Weights from the host make a framework allocate."""
    counter, x = TORCH_CUDA.array(np.zeros(4)), kind.array(np.ones(64, "f"))
    w, (_, on_own_stream) = kind.array(np.full(5, 2.0)), new_stream(kind)
    plan = olaconv.Plan(x, np.full(5, 2.0), operation="convolve", mode="causal")

    def set_up() -> Any:
        """Returns what convolves a block."""
        with on_own_stream:
            if step == "Plan":
                return olaconv.Plan(x, np.full(5, 2.0), operation="convolve", mode="causal")
            if step == "Streaming":
                return olaconv.Streaming(w, operation="convolve", dtype="float32").process
            if step == "update":
                plan.update(np.full(5, 2.0))
                return plan
            twin = copy.copy(plan)
            assert twin.backend == "cuda"  # which makes its first layout
            return twin

    kind.to_numpy(w)  # waits until the other stream may read it
    with ThreadPoolExecutor(1) as pool:
        graph = Graph(TORCH_CUDA, lambda: (counter + 1, pool.submit(set_up).result()))
    graph.replay_among_other_arrays()
    counted, convolve = graph.result
    assert_matches(TORCH_CUDA.to_numpy(counted), np.ones(4))
    assert_matches(kind.to_numpy(convolve(x)), np.minimum(np.arange(2, 130, 2), 10).astype("f"))


def test_set_up_restores_the_threads_capture_mode() -> None:
    x = TORCH_CUDA.array(np.ones(8))

    def mode_after_set_up() -> int:
        olaconv.Plan(x, [1, 2], operation="convolve", mode="same").update([3, 4])
        with pytest.raises(ValueError, match="the plan is for"):
            olaconv.Plan(x, [1, 2], operation="convolve", mode="same").update([3])
        mode = ctypes.c_int(2)
        assert (
            ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode(ctypes.byref(mode)) == 0
        )
        return mode.value

    with ThreadPoolExecutor(1) as pool:  # a new thread starts in the global mode, which is 0
        assert pool.submit(mode_after_set_up).result() == 0


def test_memory_that_a_graph_allocates_is_the_gpus() -> None:
    TORCH_CUDA.array(0)
    program = """
        import torch
        x, w = torch.ones(64, 64, device="cuda"), torch.ones(5, 5, device="cuda")
        olaconv.ndimage.convolve(x, w)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x += olaconv.ndimage.convolve(2 * x, w)
        graph.replay()
        print(x.mean().item())
    """
    assert run_program(program, PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync") == "51.0"
