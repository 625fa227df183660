"""The package in a process that has its own threads, forks, signals and use of CUDA."""

import os
import signal
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytest
import threadpoolctl
from support import CUPY, assert_matches, need_gpu, run_program

import olaconv
from olaconv import ndimage


class InterruptError(Exception):
    pass


@pytest.fixture
def interrupted() -> Iterator[Callable[[Callable[[], Any]], None]]:
    """Runs a call, which a signal's handler must end by raising."""

    def handle(*_: Any) -> None:
        raise InterruptError

    def run(call: Callable[[], Any]) -> None:
        with pytest.raises(InterruptError):
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            call()

    previous = signal.signal(signal.SIGALRM, handle)
    yield run
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("solver", ["cpu-tiled", "cpu-generic"])
def test_a_signal_ends_a_call_part_way(interrupted: Any, solver: str) -> None:
    x, w, y = np.ones(4_000_000), np.ones(1_000_000), np.zeros(4_000_000)
    with olaconv.options(solver=solver, threads=2):
        interrupted(lambda: ndimage.convolve1d(x, w, output=y))
        assert np.count_nonzero(y == w.size) < y.size / 2
        assert ndimage.convolve1d(x[:9], w[:3]).tolist() == [3] * 9


def call_with_handler(plan: olaconv.Plan, x: Any, handler: Callable[[], Any]) -> Any:
    """Returns the plan's result. The handler runs once, when a part of that has been written."""
    y, results = np.zeros(plan.output_shape, x.dtype), []

    def handle(*_: Any) -> None:
        if y.any() and not y.all():
            results.append(handler())
        elif not y.any():
            signal.setitimer(signal.ITIMER_REAL, 0.01)

    previous = signal.signal(signal.SIGALRM, handle)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        plan(x, y)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert len(results) == 1
    return y


def test_a_signal_handler_may_call_and_update_the_plan_that_is_running() -> None:
    x, w = np.ones((700, 700)), np.ones((301, 301))
    with olaconv.options(backend="cpu", algorithm="direct", threads=1):
        plan = olaconv.Plan(x, w, operation="convolve", mode="valid")
    results = []

    def handler() -> None:
        results.append(plan(3 * x))
        plan.update(2 * w)
        results.append(plan(x))

    results.append(call_with_handler(plan, x, handler))
    results.append(plan(x))
    assert [np.unique(y / w.size).tolist() for y in results] == [[3], [2], [1], [2]]


def test_an_interrupted_stream_needs_a_reset(interrupted: Any) -> None:
    w, y = np.ones((1, 64, 100_000), "f"), np.zeros((1, 50_000_000), "f")
    stream = olaconv.Streaming(w, operation="convolve", backend="cpu")
    x = np.broadcast_to(np.float32(1), (64, y.size))
    interrupted(lambda: stream.process(x, out=y))
    assert y[0, -1] == 0
    with pytest.raises(RuntimeError, match="reset"):
        stream.process(x[:, :3])
    stream.reset()
    assert_matches(stream.process(x[:, :3]), np.array([[64, 128, 192]], "f"))


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize("size", [30, 300, 3000])
def test_the_interpreter_exits_while_daemon_threads_are_in_calls(backend: str, size: int) -> None:
    if backend == "cuda":
        need_gpu()
    program = f"""
        olaconv.set_default_options(backend="{backend}", algorithm="direct")
        x, w = np.ones(({size}, {size})), np.ones(({size} // 10, {size} // 10))
        def work():
            while True:
                olaconv.ndimage.convolve(x, w)
                olaconv.cache_clear()
        olaconv.ndimage.convolve(w, w[:2, :2])
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.2)
        print("leaving")
    """
    assert run_program(program) == "leaving"


def test_a_child_forked_during_a_streams_call_can_go_on_with_it() -> None:
    program = """
        import signal
        stream, x = olaconv.Streaming(np.ones(1000), operation="convolve"), np.ones(200_000)
        stream.process(x)
        def work():
            while True:
                stream.process(x)
        threading.Thread(target=work, daemon=True).start()
        for _ in range(5):
            time.sleep(0.01)
            if os.fork() == 0:
                signal.alarm(60)
                os._exit(int(not np.allclose(stream.process(x), 1000)))
            print(os.wait()[1], end=" ")
    """
    assert run_program(program) == "0 0 0 0 0"


def test_a_child_whose_fork_was_interrupted_must_reset_its_streams() -> None:
    program = """
        import signal
        sys.unraisablehook = lambda _: None  # where Python reports the interrupt
        stream = olaconv.Streaming(np.ones((1, 64, 100_000), "f"), operation="convolve")
        y = np.zeros((1, 50_000_000), "f")
        x = np.broadcast_to(np.float32(1), (64, y.size))
        threading.Thread(target=stream.process, args=(x, y), daemon=True).start()
        while y[0, 0] == 0:
            time.sleep(0.01)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        if os.fork() == 0:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            for call in (lambda: stream.process(x[:, :3]), stream.flush):
                try:
                    call()
                except RuntimeError as error:
                    print("reset" in str(error))
            stream.reset()
            print(*stream.process(x[:, :3])[0].round(), flush=True)
            os._exit(0)
        print(os.wait()[1])
        other = threading.Thread(target=lambda: olaconv.Streaming([1], operation="convolve"))
        other.start()
        other.join()
    """
    assert run_program(program).split() == ["True", "True", "64.0", "128.0", "192.0", "0"]


COUNT_HELPERS = """
    def helpers_for(sizes):
        before = set(os.listdir("/proc/self/task"))
        for size in sizes:
            olaconv.ndimage.convolve(np.ones((size, size)), np.ones((9, 9)))
        return len(set(os.listdir("/proc/self/task")) - before)
"""


def test_plans_share_their_threads() -> None:
    program = """
    with olaconv.options(threads=3):
        print(helpers_for(range(600, 620)))
    """
    assert 1 <= int(run_program(COUNT_HELPERS + program)) <= 2


def test_omp_num_threads_is_obeyed() -> None:
    assert run_program(COUNT_HELPERS + "    print(helpers_for([900]))", OMP_NUM_THREADS="1") == "0"


def test_threadpoolctl_limits_the_threads() -> None:
    [ours] = threadpoolctl.ThreadpoolController().select(user_api="olaconv").info()
    assert ours["version"] == olaconv.__version__
    assert 1 <= ours["num_threads"] <= len(os.sched_getaffinity(0))
    program = """
    import threadpoolctl
    with threadpoolctl.threadpool_limits(1):
        print(helpers_for([900]))
    print(helpers_for([900]) > 0)
    """
    assert run_program(COUNT_HELPERS + program).split() == ["0", str(ours["num_threads"] > 1)]


def test_leaving_threadpool_limits_restores_the_earlier_limit() -> None:
    [ours] = threadpoolctl.ThreadpoolController().select(user_api="olaconv").lib_controllers
    processors, before = os.sched_getaffinity(0), ours.num_threads
    if before == 1:
        pytest.skip("needs two processors")
    try:
        os.sched_setaffinity(0, {min(processors)})
        with threadpoolctl.threadpool_limits(1):
            os.sched_setaffinity(0, processors)
            with threadpoolctl.threadpool_limits(2):
                assert ours.num_threads == 2
            assert ours.num_threads == 1
    finally:
        os.sched_setaffinity(0, processors)
    assert ours.num_threads == before


LARGE = """
    x, w = np.ones((2048, 2048), "f"), np.ones((63, 63), "f")
    def backend():
        return olaconv.Plan(x, w, operation="convolve", mode="same", threads=1).backend
"""


def test_host_arrays_do_not_load_the_driver() -> None:
    program = """
    olaconv.ndimage.convolve(x, w)
    olaconv.Streaming(np.ones(2048), operation="convolve", batch=1024)
    print(backend(), "libcuda." in open("/proc/self/maps").read())
    """
    assert run_program(LARGE + program) == "cpu False"


def test_host_arrays_take_the_gpu_once_the_program_has() -> None:
    CUPY.array(0)
    program = """
    olaconv.ndimage.convolve(x, w)
    if os.fork() == 0:
        import cupy
        os._exit(int(cupy.ones(3).sum()))
    print(os.waitstatus_to_exitcode(os.wait()[1]), olaconv.cuda_available(), backend())
    import cupy
    cupy.empty(1)
    print(backend())
    """
    assert run_program(LARGE + program).split() == ["3", "True", "cpu", "cuda"]


def test_a_card_that_cannot_load_the_kernels_is_passed_over_or_named() -> None:
    CUPY.array(0)
    program = """
    import cupy
    on_gpu = cupy.empty(9, "f")
    print(backend(), olaconv.cuda_available())
    try:
        olaconv.ndimage.convolve(on_gpu, on_gpu[:3])
    except RuntimeError as error:
        print(error)
    """
    output = run_program(LARGE + program, CUDA_FORCE_PTX_JIT="1", CUDA_DISABLE_PTX_JIT="1")
    assert output.startswith("cpu False\nolaconv's kernels cannot load on the")


def test_destroying_a_plan_lets_a_host_callback_run() -> None:
    CUPY.array(0)
    program = """
        import cupy
        x = cupy.ones(99)
        plan, calls = olaconv.Plan(x, x[:3], operation="convolve", mode="same"), []
        def callback(_):
            time.sleep(0.2)
            calls.append(1)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.launch_host_func(callback, None)
            del plan
            stream.synchronize()
        print(calls)
    """
    assert run_program(program) == "[1]"
