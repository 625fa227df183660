"""PyTorch's tensors. It is imported only once one has been seen."""

from typing import Any

import torch
from torch.autograd import forward_ad, graph

from ._dtypes import FLOATING, INTEGERS, unsupported
from ._framework import NUMPY, Array, Framework, Signature
from ._problem import Shape, Tensor


def _public_stream(gpu: int) -> int:
    return int(torch.cuda.current_stream(gpu).cuda_stream)


# The public function takes several microseconds, to build an object that we would throw away.
_current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", _public_stream)


class Torch(Framework):
    module = torch

    def __init__(self, device: Any) -> None:
        if device.type not in ("cpu", "cuda") or (device.type == "cuda" and torch.version.hip):
            raise NotImplementedError(f"a tensor is on {device}; olaconv has the CPU and CUDA")
        self.device = device
        self.gpu = device.index if device.type == "cuda" else None
        self.dtypes = {
            name: getattr(torch, name) for name in INTEGERS | FLOATING if hasattr(torch, name)
        }
        self.names = {dtype: name for name, dtype in self.dtypes.items()}

    def adopt(self, value: Any) -> Array:
        if not isinstance(value, torch.Tensor):
            return torch.from_numpy(NUMPY.copy(NUMPY.adopt(value))).to(self.device)
        if (value.requires_grad and torch.is_grad_enabled()) or (
            getattr(forward_ad, "_current_level", 0) >= 0
            and forward_ad.unpack_dual(value).tangent is not None
        ):
            raise RuntimeError(
                "olaconv computes no gradients, and a tensor requires one; "
                "call it under torch.no_grad(), or detach the tensor"
            )
        if value.dtype not in self.names:
            raise unsupported(value.dtype)
        if value.layout is not torch.strided or value.is_nested:
            raise NotImplementedError("a tensor is sparse or nested; olaconv takes dense ones")
        # These views have flags that say so, and memory that does not.
        if value.is_conj() or value.is_neg():
            return value.resolve_conj().resolve_neg()
        return value

    def name_of(self, dtype: Any) -> str:
        if not isinstance(dtype, torch.dtype):
            return NUMPY.name_of(dtype)
        if dtype not in self.names:
            raise unsupported(dtype)
        return self.names[dtype]

    def signature(self, array: Array) -> Signature:
        return self.names[array.dtype], array.shape, array.stride()

    def tensor_from(self, signature: Signature) -> Tensor:
        dtype, shape, strides = signature
        return Tensor(dtype, tuple(shape), strides)

    def address(self, array: Array) -> int:
        return array.data_ptr()  # type: ignore[no-any-return]

    def empty(self, shape: Shape, dtype: str) -> Array:
        return torch.empty(size=shape, dtype=self.dtypes[dtype], device=self.device)

    def cast(self, array: Array, dtype: str) -> Array:
        return array if self.names[array.dtype] == dtype else array.to(self.dtypes[dtype])

    def copy(self, array: Array) -> Array:
        return array.clone(memory_format=torch.contiguous_format)

    def is_contiguous(self, array: Array) -> bool:
        return bool(array.is_contiguous())

    def may_overlap(self, first: Array, second: Array) -> bool:
        one, other = first.untyped_storage(), second.untyped_storage()
        return bool(-one.nbytes() < one.data_ptr() - other.data_ptr() < other.nbytes())

    def claim_for_writing(self, array: Array) -> None:
        # Autograd may have saved the tensor, and must learn that it changed.
        if not array.is_inference():
            graph.increment_version(array)

    def stream(self) -> int:
        return 0 if self.gpu is None else _current_stream(self.gpu)

    def is_capturing(self) -> bool:
        return bool(torch.cuda.is_current_stream_capturing())

    def synchronise(self) -> None:
        if self.gpu is not None:
            torch.cuda.current_stream(self.gpu).synchronize()
