"""Convolution of signals that arrive a block at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

from numpy.typing import ArrayLike

from .. import _olaconv
from .._cuda.capture_mode import relaxed_capture_mode
from .._execution.options import OptionValues, current_options, for_device, options_with
from .._frameworks.arrays import as_input, check_output, framework_of, to_framework
from .._frameworks.base import Array, Framework
from .._layers.arguments import as_weights, at_least
from .._problem.dtypes import COMPLEX, INTEGERS, promote, sum_dtype
from .._problem.structs import Options, StreamingProblem, Tensor
from .fork_lock import ForkLock

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Array = TypeVar("_Array")


class Streaming:
    """Turns each block of a live signal into as many samples, with no delay.

    The blocks' results, and then that of `flush`, join into the full convolution. A `stride` keeps
    only samples 0, stride, 2 * stride and so on of it. `changes_filter` keeps room for `update`.

    With weights of shape `[taps]` a block is `[samples]`, and with
    `[out_channel, in_channel / groups, taps]` it is `[channel, samples]`. If `batch` is given, an
    axis of that length comes first. Blocks are on the weights' device. They may have any
    length, but `block` is the one that work is paced for.

    The first block sets the precision, or `dtype` does, which saves that block from preparing the
    weights again. Integer blocks take the weights'. Results are complex if either operand is.

    Of the keywords of `olaconv.options`, a stream uses `backend`, `device` and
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
        stride: int = 1,
        changes_filter: bool = False,
        dtype: Any = None,
        **options: Unpack[OptionValues],
    ) -> None:
        self._framework = self._last_framework = framework = framework_of(weights)
        with relaxed_capture_mode(framework.gpu):
            w = framework.as_array(weights)
            self._weights = framework.copy(w[None, None] if w.ndim == 1 else w)
        if w.ndim not in (1, 3):
            raise ValueError(
                f"the weights have the shape {tuple(w.shape)}; it must be [taps] or "
                "[out_channel, in_channel / groups, taps]"
            )
        if dtype is not None and (name := framework.name_of(dtype)) != sum_dtype(name):
            raise NotImplementedError(f"dtype is {name}; a stream takes single or double precision")
        self._block_dtype = None if dtype is None else framework.name_of(dtype)
        self._problem = problem = StreamingProblem(
            operation,
            framework.tensor(self._weights),
            self._result_dtype(self._block_dtype or framework.names[w.dtype]),
            framework.gpu is not None,
            at_least(1, "block", block),
            1 if batch is None else at_least(1, "batch", batch),
            at_least(1, "groups", groups),
            bool(conjugate),
            at_least(1, "stride", stride),
            bool(changes_filter),
        )
        ambient = current_options()
        usable = Options(
            ambient.backend, device=ambient.device, device_memory_limit=ambient.device_memory_limit
        )
        self._options = for_device(options_with(options, usable), framework.gpu)
        self._prepare(problem.dtype)
        self._has_input = False
        self._lock = ForkLock()

        self._weights_shape = tuple(w.shape)
        batches = () if batch is None else (problem.batch,)
        self._missing_axes = (0,) * (batch is None) + (1,) * (w.ndim == 1)
        self._inputs = batches + ((w.shape[1] * problem.groups,) if w.ndim == 3 else ())
        self._outputs = batches + ((w.shape[0],) if w.ndim == 3 else ())

    def process(self, input: _Array, out: _Array | None = None) -> _Array:
        """Returns the result for the next samples, in `out` if that is given.

        That may be `input`, or with a stride its first `output_length` samples. On a GPU, the
        current stream must follow the last call's work.
        """
        framework, x = as_input(self._framework, input, self._block_dtype)
        if x.ndim == 0 or x.shape[:-1] != self._inputs:
            wanted = ", ".join([*map(str, self._inputs), "samples"])
            raise ValueError(f"the input has the shape {tuple(x.shape)}; it must be [{wanted}]")
        y: _Array = framework.call(self._exclusively, self._process, framework, x, out)
        return y

    def output_length(self, samples: int) -> int:
        """The length of the next block's result, if it has so many samples."""
        with self._lock.mutex:
            return self._convolver.output_length(at_least(0, "samples", samples))

    def update(self, weights: ArrayLike, fade: int = 0) -> None:
        """Changes to weights of the same shape, by a crossfade over the next `fade` samples.

        The result is then that of a stream that had them from the start. A fade that is under way
        stops, and this one starts from the mixture that it had reached.
        """
        if not self._problem.changes_filter:
            raise ValueError(
                "the stream has no room for other weights; give it changes_filter=True"
            )
        framework = self._framework
        with relaxed_capture_mode(framework.gpu):
            w = to_framework(framework, weights)
        if w.shape != self._weights_shape:
            raise ValueError(
                f"the weights have the shape {tuple(w.shape)}; they must have {self._weights_shape}"
            )
        framework.call(self._exclusively, self._update, w, at_least(0, "fade", fade))

    def flush(self) -> Array:
        """Returns the `pending` samples that follow the input's end, and resets the stream."""
        return self._last_framework.call(self._exclusively, self._flush)

    def reset(self) -> None:
        """Forgets all input. A stream needs this after a call that was interrupted."""
        self._exclusively(self._reset)

    @property
    def pending(self) -> int:
        """The samples that `flush` would return."""
        with self._lock.mutex:
            return self._convolver.pending

    @property
    def backend(self) -> str:
        """Where it runs: "cpu" or "cuda"."""
        return self._convolver.backend

    def __reduce__(self) -> NoReturn:
        raise TypeError("an olaconv.Streaming holds live state, and cannot be pickled or copied")

    def _exclusively(self, work: Callable[..., Array], *arguments: Any) -> Array:
        lock = self._lock
        with lock.mutex:
            if lock.is_in_call:
                raise RuntimeError("a signal handler cannot use the stream that it interrupted")
            try:
                lock.is_in_call = True
                return work(*arguments)
            finally:
                lock.is_in_call = False

    def _refuse_if_torn(self) -> None:
        if self._lock.may_be_torn:
            raise RuntimeError(
                "this process was forked while the stream may have been in a call; reset the stream"
            )

    def _result_dtype(self, block_dtype: str) -> str:
        weights = self._framework.names[self._weights.dtype]
        dtype = sum_dtype(weights if block_dtype in INTEGERS else block_dtype)
        return promote(dtype, "complex64") if weights in COMPLEX else dtype

    def _prepare(self, dtype: str) -> None:
        framework = self._framework
        with relaxed_capture_mode(framework.gpu):
            w = as_weights(framework, self._weights, dtype)
            problem = self._problem._replace(filter=framework.tensor(w), dtype=dtype)
            self._convolver = _olaconv.Streaming(
                problem, self._options, framework.address(w), framework.stream()
            )
        self._problem = problem

    def _process(self, framework: Framework, x: Array, y: Array) -> Array:
        self._refuse_if_torn()
        given = framework.names[x.dtype]
        shape = (*self._outputs, self._convolver.output_length(x.shape[-1]))
        dtype = self._problem.dtype if given == self._problem.dtype else self._result_dtype(given)
        if y is not None:
            check_output(framework, y, shape, dtype)
        if dtype != self._problem.dtype:
            if self._has_input:
                raise TypeError(
                    f"the input is {given}, but the stream has been running in "
                    f"{self._problem.dtype}; convert the input, or reset the stream"
                )
            self._prepare(dtype)
        x = framework.cast(x, dtype)
        y = framework.empty(shape, dtype) if y is None else y
        self._convolver.process(
            *self._operand(framework, x), *self._operand(framework, y), framework.stream()
        )
        self._last_framework, self._has_input = framework, self._has_input or x.shape[-1] > 0
        return y

    def _update(self, w: Array, fade: int) -> None:
        self._refuse_if_torn()
        framework, held = self._framework, self._problem.filter.dtype
        given = framework.names[w.dtype]
        if given in COMPLEX and held not in COMPLEX:
            raise TypeError(f"the weights are {given}, but the stream was made with real ones")
        framework.refuse_capture("change a live stream's filter")
        with relaxed_capture_mode(framework.gpu):
            w = framework.cast(w, promote(given, "complex64") if held in COMPLEX else given)
            w = framework.copy(w.reshape(self._weights.shape))
            values = framework.cast(w, held)
            self._convolver.update(framework.address(values), fade, framework.stream())
        self._weights = w

    def _flush(self) -> Array:
        self._refuse_if_torn()
        framework = self._last_framework
        framework.refuse_tracing()
        y = framework.empty((*self._outputs, self._convolver.pending), self._problem.dtype)
        self._convolver.flush(*self._operand(framework, y), framework.stream())
        self._has_input = False
        return y

    def _reset(self) -> None:
        if self._lock.may_be_torn:
            self._prepare(self._problem.dtype)
            self._lock.may_be_torn = False
        self._convolver.reset()
        self._has_input = False

    def _operand(self, framework: Framework, array: Array) -> tuple[Tensor, int]:
        return framework.tensor(array).with_unit_axes(self._missing_axes), framework.address(array)
