"""CuPy's arrays. It is imported only once one has been seen."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cupy
from cupy.cuda import get_allocator, get_current_stream, using_allocator
from cupy.cuda.runtime import getDevice

from .._cuda.graphs import capture_on
from .._problem.dtypes import unsupported
from .._problem.structs import Shape
from .base import NUMPY, Array, Framework, Signature


@cache
def _fused(function: Callable[..., None]) -> Callable[..., None]:
    fuse = cupy.fuse(kernel_name=f"olaconv{function.__name__}")
    return fuse(lambda *arrays: function(cupy, *arrays))  # type: ignore[no-any-return]


class CuPy(Framework):
    module = cupy

    def __init__(self, gpu: int) -> None:
        super().__init__()
        self.gpu = gpu

    def as_array(self, value: Any) -> Array:
        # CuPy allocates and computes on the current device, and has this rule itself.
        if getDevice() != self.gpu:
            raise ValueError(f"an array is on GPU {self.gpu}, but GPU {getDevice()} is current")
        if not isinstance(value, cupy.ndarray):
            self.refuse_capture("copy an operand from the host")
            return cupy.asarray(NUMPY.as_array(value))
        if value.dtype not in self.names:
            raise unsupported(value.dtype)
        return value

    def ready_signatures(self, own: Any, other: Any) -> tuple[Signature, Signature] | None:
        if type(other) is not cupy.ndarray or not self.gpu == other.data.device_id == getDevice():
            return None
        first, second = self.names.get(own.dtype), self.names.get(other.dtype)
        if first and second:
            return (first, own.shape, own.strides), (second, other.shape, other.strides)
        return None

    def address(self, array: Array) -> int:
        return array.data.ptr  # type: ignore[no-any-return]

    def empty(self, shape: Shape, dtype: str) -> Array:
        return cupy.ndarray(shape, self.dtypes[dtype])

    def fused(self, function: Callable[..., None]) -> Callable[..., None]:
        return _fused(function)

    def before_writing(self, array: Array) -> None:
        """CuPy has no read-only arrays."""

    def stream(self) -> int:
        return get_current_stream().ptr  # type: ignore[no-any-return]

    def stream_owner(self) -> object:
        return get_current_stream()

    def call(self, job: Callable[..., Array], *arguments: Any) -> Array:
        """In a capture, keeps every array alive, or CuPy would reuse memory that a graph uses."""
        capture = capture_on(get_current_stream().ptr)
        if capture is None:
            return job(*arguments)
        kept, allocate = capture.kept, get_allocator()

        def allocate_and_keep(size: int) -> Any:
            kept.append(memory := allocate(size))
            return memory

        kept.append(arguments)
        with using_allocator(allocate_and_keep):
            return job(*arguments)

    def synchronise(self) -> None:
        get_current_stream().synchronize()
