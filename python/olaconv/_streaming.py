"""Convolution of signals that arrive a block at a time."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

from numpy.typing import ArrayLike

from . import _core
from ._arrays import adopt_input, claim_output, framework_of
from ._dtypes import widened
from ._framework import Array, Framework
from ._layer import adopt_weights, at_least
from ._options import OptionValues, options_with, placed
from ._problem import StreamingProblem, Tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Array = TypeVar("_Array")


class Streaming:
    """Turns each block of a live signal into as many samples, with no delay.

    The blocks' results, and then that of `flush`, join into the full convolution.

    With weights of shape `[taps]` a block is `[samples]`, and with
    `[out_channel, in_channel / groups, taps]` it is `[channel, samples]`. If `batch` is given, an
    axis of that length comes first. Blocks are on the weights' device, and have the type `dtype`,
    by default the weights'. They may have any length, but `block` is the one that work is paced
    for. Of the keywords of `olaconv.options`, a stream uses `backend`, `device` and
    `device_memory_limit`.
    """

    def __init__(
        self,
        weights: ArrayLike,
        *,
        operation: Literal["convolve", "correlate"],
        block: int = 256,
        batch: int | None = None,
        groups: int = 1,
        conjugate: bool = False,
        dtype: Any = None,
        **options: Unpack[OptionValues],
    ) -> None:
        self._home = self._last_kind = home = framework_of(weights)
        w = home.adopt(weights)
        if w.ndim not in (1, 3):
            raise ValueError(
                f"the weights have the shape {tuple(w.shape)}; it must be [taps] or "
                "[out_channel, in_channel / groups, taps]"
            )
        self._dtype = widened(home.names[w.dtype]) if dtype is None else home.name_of(dtype)
        if self._dtype != widened(self._dtype):
            raise NotImplementedError(
                f"dtype is {self._dtype}; a stream takes single or double precision"
            )
        w = adopt_weights(home, w, self._dtype)
        problem = StreamingProblem(
            operation,
            home.tensor(w if w.ndim == 3 else w[None, None]),
            self._dtype,
            home.gpu is not None,
            at_least(1, "block", block),
            1 if batch is None else at_least(1, "batch", batch),
            at_least(1, "groups", groups),
            bool(conjugate),
        )
        chosen = placed(options_with(options), home.gpu)
        self._stream = _core.Streaming(problem, chosen, home.address(w), home.stream())
        self._lock = threading.Lock()  # the library's state is for one thread at a time

        batches = () if batch is None else (problem.batch,)
        self._absent = (0,) * (batch is None) + (1,) * (w.ndim == 1)
        self._inputs = batches + ((w.shape[1] * problem.groups,) if w.ndim == 3 else ())
        self._outputs = batches + ((w.shape[0],) if w.ndim == 3 else ())

    def process(self, input: _Array, out: _Array | None = None) -> _Array:
        """Returns the result for the next samples, in `out` if that is given. It may be `input`.

        On a GPU, the current stream must follow the last call's work.
        """
        framework, x = adopt_input(self._home, input, self._dtype)
        if x.ndim == 0 or x.shape[:-1] != self._inputs:
            wanted = ", ".join([*map(str, self._inputs), "samples"])
            raise ValueError(f"the input has the shape {tuple(x.shape)}; it must be [{wanted}]")
        shape = (*self._outputs, x.shape[-1])
        if out is None:
            y: _Array = framework.empty(shape, self._dtype)
        else:
            claim_output(framework, out, shape, self._dtype)
            y = out
        with self._lock:
            self._stream.process(
                *self._operand(framework, x), *self._operand(framework, y), framework.stream()
            )
            self._last_kind = framework
        return y

    def flush(self) -> Array:
        """Returns the `pending` samples that follow the input's end, and resets the stream."""
        with self._lock:
            framework = self._last_kind
            y = framework.empty((*self._outputs, self._stream.pending), self._dtype)
            self._stream.flush(*self._operand(framework, y), framework.stream())
        return y

    def reset(self) -> None:
        """Forgets all input."""
        with self._lock:
            self._stream.reset()

    @property
    def pending(self) -> int:
        """The samples that `flush` would return."""
        with self._lock:
            return self._stream.pending

    @property
    def backend(self) -> str:
        """Where it runs: "cpu" or "cuda"."""
        return self._stream.backend

    def __reduce__(self) -> NoReturn:
        raise TypeError("an olaconv.Streaming holds live state, and cannot be pickled or copied")

    def _operand(self, framework: Framework, array: Array) -> tuple[Tensor, int]:
        return framework.tensor(array).with_unit_axes(self._absent), framework.address(array)
