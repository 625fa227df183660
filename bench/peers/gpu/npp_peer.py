"""NVIDIA Performance Primitives' image filter, nppiFilterBorder_32f_C1R_Ctx, through ctypes."""

import ctypes
import os
import sys
from collections.abc import Iterator
from ctypes import c_int, c_size_t, c_uint, c_void_p
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from peers.gpu.peer import Operands, Peer, Run
from peers.workload import Workload

# The only border mode that every release of this function takes. It is no slower than zeros.
BORDER_REPLICATE = 2


class Pair(ctypes.Structure):
    """NppiSize and NppiPoint."""

    _fields_ = (("x", c_int), ("y", c_int))


class StreamContext(ctypes.Structure):
    """NppStreamContext."""

    _fields_ = (
        ("stream", c_void_p),
        ("device", c_int),
        ("multiprocessors", c_int),
        ("threads_per_multiprocessor", c_int),
        ("threads_per_block", c_int),
        ("shared_memory_per_block", c_size_t),
        ("capability_major", c_int),
        ("capability_minor", c_int),
        ("stream_flags", c_uint),
        ("reserved", c_int),
    )


@cache
def load_library() -> ctypes.CDLL:
    """Tries the loader's path, then the CUDA toolkit, then NVIDIA's wheel."""
    toolkits = [root for root in (os.environ.get("CUDA_HOME"), "/usr/local/cuda") if root]
    folders = ["", *(str(Path(root, "lib64")) for root in toolkits)]
    folders += [str(path) for site in sys.path for path in Path(site).glob("nvidia/*/lib")]
    for folder in folders:
        for suffix in (".so.13", ".so.12", ".so"):
            try:
                ctypes.CDLL(str(Path(folder, "libnppc" + suffix)), ctypes.RTLD_GLOBAL)
                return ctypes.CDLL(str(Path(folder, "libnppif" + suffix)))
            except OSError:
                continue
    raise OSError("libnppif is not on the loader's path, in $CUDA_HOME or in /usr/local/cuda")


def npp_version() -> str:
    function = load_library().nppGetLibVersion
    function.restype = ctypes.POINTER(c_int * 3)
    return ".".join(map(str, function().contents))


def current_context() -> StreamContext:
    device = torch.cuda.current_device()
    properties = torch.cuda.get_device_properties(device)
    return StreamContext(
        stream=torch.cuda.current_stream().cuda_stream,
        device=device,
        multiprocessors=properties.multi_processor_count,
        threads_per_multiprocessor=properties.max_threads_per_multi_processor,
        threads_per_block=1024,  # these two limits are the same on every CUDA device
        shared_memory_per_block=48 * 1024,
        capability_major=properties.major,
        capability_minor=properties.minor,
    )


def prepare(operands: Operands) -> Run:
    function = load_library().nppiFilterBorder_32f_C1R_Ctx
    function.argtypes = (
        *(c_void_p, c_int, Pair, Pair),  # source, pitch, size, offset
        *(c_void_p, c_int, Pair),  # destination, pitch, size
        *(c_void_p, Pair, Pair),  # taps, size, anchor
        *(c_int, StreamContext),
    )
    rows, columns = operands.workload.axes
    pitch, size, offset = 4 * columns.size, Pair(columns.size, rows.size), Pair(0, 0)
    taps_size, anchor = Pair(columns.taps, rows.taps), Pair(columns.before, rows.before)
    context = current_context()
    outputs = [torch.empty_like(data) for data in operands.inputs]

    def apply(number: int, taps: Tensor) -> Tensor:
        status = function(
            *(operands.inputs[number].data_ptr(), pitch, size, offset),
            *(outputs[number].data_ptr(), pitch, size),
            *(taps.data_ptr(), taps_size, anchor),
            *(BORDER_REPLICATE, context),
        )
        if status < 0:
            raise RuntimeError(f"NPP returned status {status}")
        return outputs[number]

    # NPP documents the taps as reversed, but has separate kernels for some sizes. So both orders
    # are tried on one output, and the one that gives the right value is used.
    def first_error(taps: Tensor) -> float:
        expected = (operands.inputs[0][..., : rows.taps, : columns.taps] * operands.weights).sum()
        return float((apply(0, taps)[0, 0, rows.before, columns.before] - expected).abs())

    ordered = min((operands.weights.flip(2, 3), operands.weights), key=first_error)
    return lambda number: apply(number, ordered)


def npp_peers(workload: Workload) -> Iterator[Peer]:
    is_one_image = workload.is_plain_filtering and workload.batch == 1 and len(workload.axes) == 2
    has_centre = all(axis.taps % 2 == 1 and axis.taps < axis.size for axis in workload.axes)
    if is_one_image and has_centre and workload.dtype == "f32":
        yield Peer("npp", prepare, is_direct=True, interior_only=True)
