"""Checks peers on the CPU against the definition, and times them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from peers.cpu.libraries import ArrayPeer, array_peers
from peers.workload import ERROR_LIMITS, Workload

DTYPES = {"f32": np.float32, "f64": np.float64, "c64": np.complex64, "c128": np.complex128}
CHECKED_OUTPUTS = 48
TIMING_SECONDS = 0.1


@dataclass(frozen=True)
class ArrayResult:
    library: str
    function: str
    milliseconds: float | None = None  # None unless it ran and was accurate
    failure: str = ""


class ArrayReference:
    """Sums in double precision, with zeros outside, at two opposite corners and at random."""

    def __init__(self, workload: Workload, data: ndarray, taps: ndarray) -> None:
        self.shape = workload.output_shape
        places = np.random.default_rng(0).integers(self.shape, size=(CHECKED_OUTPUTS, data.ndim))
        places[0], places[1] = 0, np.subtract(self.shape, 1)
        self.places = tuple(places.T)

        pads = [(0, 0), (0, 0), *((axis.before, axis.after) for axis in workload.axes)]
        extended, sources = np.pad(data, pads), taps.shape[1]
        wide_taps = taps.astype(np.result_type(taps, np.float64))
        self.expected = np.empty(CHECKED_OUTPUTS, wide_taps.dtype)
        for number, (item, channel, *position) in enumerate(places):
            first = channel // (workload.out_channels // workload.groups) * sources
            window = [
                slice(index * axis.step, index * axis.step + axis.span, axis.dilation)
                for index, axis in zip(position, workload.axes, strict=True)
            ]
            samples = extended[(item, slice(first, first + sources), *window)]
            self.expected[number] = (samples * wide_taps[channel]).sum()

    def error(self, output: ndarray) -> float:
        difference = output.reshape(self.shape)[self.places] - self.expected
        return float(np.linalg.norm(difference) / np.linalg.norm(self.expected))


def timed(peer: ArrayPeer) -> tuple[float, ndarray]:
    start = time.perf_counter()
    output = peer.run()
    return time.perf_counter() - start, output


def measure(peer: ArrayPeer, reference: ArrayReference, limit: float) -> ArrayResult:
    """A peer's time is that of its fastest call, of at least two."""
    try:
        first, output = timed(peer)
        error = reference.error(output)
        del output  # so that later calls may reuse its memory
        if not error <= limit:
            return ArrayResult(peer.library, peer.function, failure=f"its error is {error:.1e}")
        seconds = [timed(peer)[0]]
        while sum(seconds) < TIMING_SECONDS:
            seconds.append(timed(peer)[0])
    except Exception as failure:  # whatever one library raises, the others are still to be timed
        return ArrayResult(peer.library, peer.function, failure=repr(failure))
    return ArrayResult(peer.library, peer.function, 1e3 * min(first, *seconds))


def noise(shape: tuple[int, ...], dtype: str, seed: int) -> ndarray:
    values = np.empty(shape, DTYPES[dtype])
    reals = values.view(values.real.dtype)
    reals[...] = 2 * np.random.default_rng(seed).random(reals.shape, reals.dtype) - 1
    return values


def measure_all(workload: Workload) -> Iterator[ArrayResult]:
    if (
        workload.unsupported_feature
        or workload.dtype not in DTYPES
        or workload.boundary != "constant"
    ):
        return
    data = noise(workload.input_shape, workload.dtype, 1)
    taps = noise(workload.filter_shape, workload.dtype, 2)
    reference = ArrayReference(workload, data, taps)
    for peer in array_peers(workload, data, taps):
        yield measure(peer, reference, ERROR_LIMITS[workload.dtype])
