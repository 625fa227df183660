"""PyTorch's tensors. It is imported only once one has been seen."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad, graph
from torch.utils import _python_dispatch

from .._problem.dtypes import FLOATING, INTEGERS, unsupported
from .._problem.structs import Shape, Tensor, packed
from .base import NUMPY, Array, Framework, Signature, no_gradients


def _public_stream(gpu: int) -> int:
    return int(torch.cuda.current_stream(gpu).cuda_stream)


# The public function takes several microseconds, to build an object that we would throw away.
_current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", _public_stream)

_may_be_in_a_mode = getattr(_python_dispatch, "is_in_torch_dispatch_mode", lambda: True)
_is_compiling = getattr(torch.compiler, "is_dynamo_compiling", lambda: False)
_is_in_a_transform = torch._C._are_functorch_transforms_active
_has_storage, _is_functional = torch._C._has_storage, torch._is_functional_tensor
_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)

DTYPES = {name: getattr(torch, name) for name in INTEGERS | FLOATING if hasattr(torch, name)}
NAMES = {dtype: name for name, dtype in DTYPES.items()}


def _wrapping_transform() -> str | None:
    """Under any transform but vmap, even a new tensor is a wrapper without memory of its own."""
    names = [each.key().name.lower() for each in torch._C._functorch.get_interpreter_stack() or ()]
    return next((f"torch.func.{name}" for name in names if name != "vmap"), None)


def _tracer() -> str | None:
    """What is recording or faking this thread's operators. It would not see the library's work."""
    if torch._C._get_tracing_state():
        return "torch.jit.trace"
    if _is_in_a_transform() and (transform := _wrapping_transform()):
        return transform
    if not _may_be_in_a_mode():
        return None
    keys = torch._C._TorchDispatchModeKey
    if torch._C._get_dispatch_mode(keys.FAKE):
        return "FakeTensorMode"
    if torch._C._get_dispatch_mode(keys.PROXY) or torch._ops._get_dispatch_mode_pre_dispatch(
        keys.PROXY
    ):
        return "make_fx or torch.export"
    return "functionalization" if torch._C._get_dispatch_mode(keys.FUNCTIONAL) else None


def _extent(shape: Shape, strides: Shape) -> int:
    """The elements from a tensor's first to its last."""
    reach = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return 0 if 0 in shape else reach + 1


@lru_cache(maxsize=4096)
def _layout(dtype: Any, shape: Shape, strides: Shape) -> tuple[Signature | None, int, int]:
    """A signature, unless the library lacks the type; the extent; and an element's bytes."""
    signature = (NAMES[dtype], tuple(shape), strides) if dtype in NAMES else None
    return signature, _extent(shape, strides), dtype.itemsize


def _has_memory(tensor: Array, extent: int, item: int) -> bool:
    """A null address is no test: a slice adds its offset to that."""
    offset = tensor.storage_offset() * item
    has_address = tensor.data_ptr() not in (0, offset)
    return has_address and bool(offset + extent * item <= tensor.untyped_storage().nbytes())


def _why_no_memory(tensor: Array) -> str | None:
    """None for an ordinary tensor."""
    if type(tensor).__torch_dispatch__ is not _PLAIN_DISPATCH:
        return f"it is a {type(tensor).__name__}, which defines __torch_dispatch__"
    if not _has_storage(tensor) or _is_functional(tensor):
        return "it is a wrapper that a torch.func transform has made"
    _, extent, item = _layout(tensor.dtype, tensor.shape, tensor.stride())
    if extent and not _has_memory(tensor, extent, item):
        needed = (tensor.storage_offset() + extent) * item
        return (
            f"it needs {needed} bytes of storage, which has been freed, shrunk or never allocated"
        )
    return None


def _plain_signature(tensor: Array) -> Signature | None:
    """None unless the tensor is no more than its memory, and the library can read that as it is."""
    if (
        type(tensor) not in _PLAIN_TYPES
        or not _has_storage(tensor)
        or tensor.is_conj()
        or tensor.is_neg()
        or tensor.is_nested
        or _is_functional(tensor)
    ):
        return None
    signature, extent, item = _layout(tensor.dtype, tensor.shape, tensor.stride())
    return signature if _has_memory(tensor, extent, item) and not tensor.data_ptr() % item else None


def plain_signatures(x: Array, w: Array, third: Array | None) -> tuple[Any, Any, Any] | None:
    """Those of a layer's tensors, if the dispatcher and `as_array` would have nothing to add."""
    if _is_watched() or not ((first := _plain_signature(x)) and (second := _plain_signature(w))):
        return None
    last, device = None, x.get_device()
    if third is not None and not (
        (last := _plain_signature(third)) and third.get_device() == device
    ):
        return None
    return (first, second, last) if w.get_device() == device else None


def has_tangents() -> bool:
    """Whether any tensor may have a forward-mode gradient."""
    return bool(forward_ad._current_level >= 0)


def _is_watched() -> bool:
    """Whether a compiler, a tracer, a mode or a transform must see this thread's operators."""
    return bool(
        _is_compiling()
        or _may_be_in_a_mode()
        or _is_in_a_transform()
        or has_tangents()
        or torch._C._get_tracing_state()
    )


def untraced(job: Callable[..., Array], *arguments: Any) -> Array:
    """torch.compile would free a temporary that the library knows only by its address."""
    return (torch.compiler.disable(job) if _is_compiling() else job)(*arguments)


class Torch(Framework):
    module = torch

    def __init__(self, device: Any) -> None:
        if device.type not in ("cpu", "cuda") or (device.type == "cuda" and torch.version.hip):
            raise NotImplementedError(f"a tensor is on {device}; olaconv has the CPU and CUDA")
        self.device = device
        self.gpu = device.index if device.type == "cuda" else None
        self.dtypes, self.names = DTYPES, NAMES

    def as_array(self, value: Any) -> Array:
        self.refuse_tracing()
        if not isinstance(value, torch.Tensor):
            self.refuse_capture("copy an operand from the host")
            return torch.from_numpy(NUMPY.copy(NUMPY.as_array(value))).to(self.device)
        if not self.records:
            self.refuse_gradient(value, "a Plan, a Streaming or an output array")
        if has_tangents() and forward_ad.unpack_dual(value).tangent is not None:
            raise RuntimeError(
                "a tensor has a tangent, and only olaconv.nn has forward-mode gradients"
            )
        return self.readable(value)

    def readable(self, value: Array) -> Array:
        """As `as_array`, for a tensor that autograd and the tracers have already dealt with."""
        if value.dtype not in self.names:
            raise unsupported(value.dtype)
        if value.layout is not torch.strided or value.is_nested:
            raise NotImplementedError("a tensor is sparse or nested; olaconv takes dense ones")
        if reason := _why_no_memory(value):
            raise NotImplementedError(f"a tensor has no memory that olaconv can use: {reason}")
        # Such a view is only a flag on the tensor; its memory has the original values.
        if value.is_conj() or value.is_neg():
            return value.resolve_conj().resolve_neg()
        # A checkpoint that is mapped from a file may put a tensor at any byte.
        return value.clone() if value.data_ptr() % value.element_size() else value

    def for_operands(self, *operands: Any) -> Framework:
        for each in operands:
            if getattr(each, "requires_grad", False) and torch.is_grad_enabled():
                return _recording_on(self.device)
        return self

    def refuse_gradient(self, value: Any, what: str) -> None:
        if value.requires_grad and torch.is_grad_enabled():
            raise no_gradients(what)

    def name_of(self, dtype: Any) -> str:
        if not isinstance(dtype, torch.dtype):
            return NUMPY.name_of(dtype)
        if dtype not in self.names:
            raise unsupported(dtype)
        return self.names[dtype]

    def signature(self, array: Array) -> Signature:
        return self.names[array.dtype], array.shape, array.stride()

    def packed_signature(self, dtype: str, shape: Shape) -> Signature:
        return packed(dtype, shape)

    def tensor_from(self, signature: Signature) -> Tensor:
        dtype, shape, strides = signature
        return Tensor(dtype, tuple(shape), strides)

    def address(self, array: Array) -> int:
        return array.data_ptr()  # type: ignore[no-any-return]

    def empty(self, shape: Shape, dtype: str) -> Array:
        return torch.empty(size=shape, dtype=self.dtypes[dtype], device=self.device)

    def empty_as(self, tensor: Tensor, last_axis: int | None) -> Array:
        """Not a view, which autograd would not let the next layer change in place."""
        dtype, shape, strides = tensor
        return torch.empty_strided(shape, strides, dtype=self.dtypes[dtype], device=self.device)

    def cast(self, array: Array, dtype: str) -> Array:
        return array if self.names[array.dtype] == dtype else array.to(self.dtypes[dtype])

    def copy(self, array: Array) -> Array:
        return array.clone(memory_format=torch.contiguous_format)

    def pad(self, array: Array, widths: Shape, mode: str, **settings: Any) -> Array:
        if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
            raise NotImplementedError(
                f"mode is {mode!r}; for a tensor it must be 'constant', 'edge', 'reflect', "
                "'symmetric' or 'wrap'"
            )
        fills = np.broadcast_to(settings.get("constant_values", 0), (array.ndim, 2)).tolist()
        for axis, width in enumerate(widths):
            places = NUMPY.pad(np.arange(array.shape[axis]), (width,), mode)
            array = array.index_select(axis, self.as_array(places))
            if mode == "constant":
                array.narrow(axis, 0, width).fill_(fills[axis][0])
                array.narrow(axis, -width, width).fill_(fills[axis][1])
        return array

    def statistic(self, name: str, array: Array, axis: int) -> Array:
        if name == "median":  # PyTorch's is the lower of two middle values
            return (array.median(axis, True).values - (-array).median(axis, True).values) / 2
        return getattr(array, name if name == "mean" else f"a{name}")(axis, True)

    def fused(self, function: Callable[..., None]) -> Callable[..., None]:
        return partial(function, torch)

    def is_contiguous(self, array: Array) -> bool:
        return bool(array.is_contiguous())

    def may_overlap(self, first: Array, second: Array) -> bool:
        one, other = first.untyped_storage(), second.untyped_storage()
        return bool(-one.nbytes() < one.data_ptr() - other.data_ptr() < other.nbytes())

    def before_writing(self, array: Array) -> None:
        # Autograd may have saved the tensor, and must learn that it changed.
        if not array.is_inference():
            graph.increment_version(array)

    def stream(self) -> int:
        return 0 if self.gpu is None else _current_stream(self.gpu)

    def call(self, job: Callable[..., Array], *arguments: Any) -> Array:
        """A CUDA graph needs nothing here, since PyTorch gives it a memory pool of its own."""
        return untraced(job, *arguments)

    def refuse_tracing(self) -> None:
        if tracer := _tracer():
            raise NotImplementedError(
                f"olaconv works on real memory, and cannot run under {tracer}"
            )

    def synchronise(self) -> None:
        if self.gpu is not None:
            torch.cuda.current_stream(self.gpu).synchronize()


class _Recording(Torch):
    """For calls with an operand that needs a gradient. As another key, it gets other jobs."""

    records = True

    def call(self, job: Callable[..., Array], *arguments: Any) -> Array:
        y = untraced(job, *arguments)
        if not y.requires_grad:
            dtype = self.names[y.dtype]
            kind = f"of type {dtype}" if dtype in INTEGERS else "that does not depend on the tensor"
            raise no_gradients(f"a result {kind}")
        return y


_recording_on = cache(_Recording)
