"""CuPy's arrays. It is imported only once one has been seen."""

from typing import Any

import cupy
from cupy.cuda import get_current_stream
from cupy.cuda.runtime import getDevice

from ._dtypes import unsupported
from ._framework import NUMPY, Array, Framework
from ._problem import Shape


class CuPy(Framework):
    module = cupy

    def __init__(self, gpu: int) -> None:
        super().__init__()
        self.gpu = gpu

    def adopt(self, value: Any) -> Array:
        # CuPy allocates and computes on the current device, and has this rule itself.
        if getDevice() != self.gpu:
            raise ValueError(f"an array is on GPU {self.gpu}, but GPU {getDevice()} is current")
        if not isinstance(value, cupy.ndarray):
            return cupy.asarray(NUMPY.adopt(value))
        if value.dtype not in self.names:
            raise unsupported(value.dtype)
        return value

    def address(self, array: Array) -> int:
        return array.data.ptr  # type: ignore[no-any-return]

    def empty(self, shape: Shape, dtype: str) -> Array:
        return cupy.ndarray(shape, self.dtypes[dtype])

    def claim_for_writing(self, array: Array) -> None:
        """CuPy has no read-only arrays."""

    def stream(self) -> int:
        return get_current_stream().ptr  # type: ignore[no-any-return]

    def stream_owner(self) -> object:
        return get_current_stream()

    def is_capturing(self) -> bool:
        return bool(get_current_stream().is_capturing())

    def synchronise(self) -> None:
        get_current_stream().synchronize()
