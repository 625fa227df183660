"""Checks and times peers, by the same method as olaconv-bench."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from peers.gpu.peer import Operands, Peer, Run
from peers.gpu.reference import Reference
from peers.workload import ERROR_LIMITS, TF32_ERROR_LIMIT, Workload

TIMING_MILLISECONDS = 20
MAX_BATCHES = 7
MAX_BATCH_LENGTH = 200
CACHE_MULTIPLE = 4
MAX_BUFFER_PAIRS = 64
COPY_BYTES = {"cuda": 2**30, "cpu": 2**28}  # far beyond any cache

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "c64": torch.complex64,
    "c128": torch.complex128,
}


@dataclass(frozen=True)
class PeerResult:
    peer: Peer
    milliseconds: float | None = None  # None unless it ran and was accurate
    error: float | None = None
    failure: str = ""


def create_operands(workload: Workload, device: torch.device) -> Operands:
    dtype = DTYPES[workload.dtype]
    torch.manual_seed(1)

    def random(shape: Sequence[int]) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=device).uniform_(-1, 1)

    buffer_pairs = 1
    if device.type == "cuda":
        shapes = (workload.input_shape, workload.filter_shape, workload.output_shape)
        pair_bytes = dtype.itemsize * sum(map(math.prod, shapes))
        cache_bytes = torch.cuda.get_device_properties(device).L2_cache_size
        buffer_pairs = min(
            max(math.ceil(CACHE_MULTIPLE * cache_bytes / pair_bytes), 1), MAX_BUFFER_PAIRS
        )
    first = random(workload.input_shape)
    inputs = [first, *(first.clone() for _ in range(buffer_pairs - 1))]
    return Operands(workload, inputs, random(workload.filter_shape))


def time_batches(batch: Callable[[], None], count: int, device: torch.device) -> list[float]:
    """Each batch's milliseconds. The host waits only at the end, so the GPU never idles."""
    if device.type != "cuda":
        times = [time.perf_counter()]
        for _ in range(count):
            batch()
            times.append(time.perf_counter())
        return [1e3 * (end - start) for start, end in itertools.pairwise(times)]

    events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
    events[0].record()
    for event in events[1:]:
        batch()
        event.record()
    events[-1].synchronize()
    return [start.elapsed_time(end) for start, end in itertools.pairwise(events)]


def time_steady_state(run: Run, buffer_pairs: int, device: torch.device) -> float:
    numbers = itertools.cycle(range(buffer_pairs))
    # Holding each result makes PyTorch's allocator rotate the outputs as well.
    held: dict[int, Tensor] = {}

    def execute(count: int) -> None:
        for number in itertools.islice(numbers, count):
            held.pop(number, None)
            held[number] = run(number)

    execute(buffer_pairs)  # every buffer exists before the clock starts
    (once,) = time_batches(lambda: execute(1), 1, device)
    affordable = TIMING_MILLISECONDS / once
    if affordable < 2:
        return once
    batches = int(min(affordable, MAX_BATCHES))
    length = int(min(affordable / batches, MAX_BATCH_LENGTH))
    execute(length)
    return statistics.median_low(time_batches(lambda: execute(length), batches, device)) / length


def copy_rate(device: torch.device) -> float:
    """The GB read and written in a second by a large copy."""
    source = torch.rand(COPY_BYTES[device.type] // 4, dtype=torch.float32, device=device)
    destination = torch.empty_like(source)
    milliseconds = min(
        time_steady_state(lambda _: destination.copy_(source), 1, device) for _ in range(3)
    )
    return 2e-6 * COPY_BYTES[device.type] / milliseconds


def describe(failure: Exception) -> str:
    return f"{type(failure).__name__}: {failure}".splitlines()[0]


def measure(peer: Peer, operands: Operands, reference: Reference) -> PeerResult:
    limit = TF32_ERROR_LIMIT if peer.is_tf32 else ERROR_LIMITS[operands.workload.dtype]
    try:
        run = peer.prepare(operands)
        error = reference.error(run(0), peer.interior_only)
        if not error <= limit:
            return PeerResult(peer, None, error, f"its error is {error:.1e}, over {limit:.0e}")
        milliseconds = time_steady_state(run, len(operands.inputs), operands.weights.device)
    except Exception as failure:  # whatever one library raises, the others are still to be timed
        return PeerResult(peer, failure=describe(failure))
    return PeerResult(peer, milliseconds, error)


def measure_all(
    peers: Sequence[Peer], workload: Workload, device: torch.device
) -> Iterator[PeerResult]:
    try:
        operands = create_operands(workload, device)
        reference = Reference(operands)
    except RuntimeError as failure:  # no room, or a peer's fault left a sticky CUDA error
        yield from (PeerResult(peer, failure=describe(failure)) for peer in peers)
        return
    yield from (measure(peer, operands, reference) for peer in peers)
