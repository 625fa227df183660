"""A convolution that is planned once, with its filter prepared."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from weakref import WeakSet

from numpy.typing import ArrayLike

from .. import _olaconv
from .._cuda.graphs import capture_on
from .._execution.options import OptionValues, for_device, options_with
from .._execution.plans import execute, plan_bytes
from .._frameworks.arrays import as_input, check_output, framework_of, to_framework
from .._frameworks.base import Array, Framework
from .._layers.arguments import (
    PerAxis,
    as_bias,
    as_weights,
    at_least,
    data_dtype,
    per_axis,
    pool_settings,
)
from .._layers.layer import make_layer
from .._problem.dtypes import COMPLEX, promote, sum_dtype
from .._problem.structs import MAX_AXES, Problem, Shape, Tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Array = TypeVar("_Array")

# Beside the example's strides, a plan keeps the latest two and as many more as these limits allow.
_MOST_LAYOUTS, _MOST_LAYOUT_BYTES = 64, 64 << 20


@dataclass(eq=False)
class _Layout:
    """The library's plan and filter for one pair of input and output strides."""

    plan: _olaconv.Plan
    prepared: _olaconv.Filter
    bytes: int


class Plan:
    """Convolves any number of arrays like `example` with one filter.

    Only the example's kind, device, type, shape and strides are read. The weights are copied.
    They have one to three axes of taps, and the data those axes after an optional batch axis. With
    `channels=True` the weights are `[out_channel, in_channel / groups, taps...]`, and the data has
    a channel axis before the spatial ones.

    `mode` is "full", "valid", "same", "causal", or the pads: a `(before, after)` for each axis,
    where a negative one crops. The result is complex if the data, the weights, the bias or the fill
    is. The remaining keywords are those of `olaconv.options`.

    Threads and CUDA streams may share a plan. It pickles, and is planned afresh where it arrives.
    """

    _layouts: dict[tuple[Shape, Shape], _Layout]  # replaced whole, since other threads read it
    _captured: WeakSet[_Layout]  # which graphs hold, and updates must reach

    def __init__(
        self,
        example: Array,
        weights: ArrayLike,
        *,
        operation: Literal["convolve", "correlate"],
        mode: Literal["full", "valid", "same", "causal"] | Iterable[tuple[int, int]],
        boundary: Literal["constant", "nearest", "symmetric", "mirror", "wrap"] = "constant",
        fill: complex = 0.0,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        conjugate: bool = False,
        channels: bool = False,
        groups: int = 1,
        bias: ArrayLike | None = None,
        activation: Literal["relu"] | None = None,
        pooling: Literal["max", "average"] | None = None,
        pool_size: PerAxis | None = None,
        pool_stride: PerAxis | None = None,
        non_finite: Literal["spread", "contain"] = "spread",
        skip_zero_taps: bool = False,
        **options: Unpack[OptionValues],
    ) -> None:
        framework = framework_of(example)
        x = framework.as_array(example)
        framework.refuse_capture("make a Plan")
        dtype = data_dtype(framework.names[x.dtype])
        given = [to_framework(framework, each) for each in (weights, bias) if each is not None]
        if complex(fill).imag or any(framework.names[each.dtype] in COMPLEX for each in given):
            dtype = promote(sum_dtype(dtype), "complex64")
        self._weights = framework.copy(as_weights(framework, given[0], dtype))
        axes = self._weights.ndim - 2 * bool(channels)
        if not 1 <= axes <= MAX_AXES:
            raise ValueError(
                f"the weights have the shape {tuple(self._weights.shape)}; they must have "
                f"{'two axes of channels and ' if channels else ''}one to three axes of taps"
            )
        before, after = ((), ()) if isinstance(mode, str) else _pads(mode, axes)
        pool_window, pool_step = pool_settings(pooling, pool_size, pool_stride, axes)
        self._input = framework.tensor(x)
        problem = Problem(
            operation,
            self._input._replace(dtype=dtype),
            framework.tensor(self._weights),
            self._input._replace(dtype=dtype),
            framework.gpu is not None,
            at_least(1, "groups", groups),
            per_axis("stride", stride, axes),
            per_axis("dilation", dilation, axes),
            before,
            after,
            boundary,
            complex(fill),
            bool(conjugate),
            bool(skip_zero_taps),
            bias is not None,
            activation,
            pooling,
            pool_window,
            pool_step,
        )
        self._layer = make_layer(problem, mode if isinstance(mode, str) else None, bool(channels))
        self._output = self._layer.output_tensor()
        self._options = options_with(options)._replace(non_finite=non_finite)
        self._bias = None if bias is None else self._copy_bias(bias)
        self._start_afresh()
        self._for_example()

    def __call__(self, input: _Array, out: _Array | None = None) -> _Array:
        """Returns the result, in `out` if that is given. Other strides are planned on first use."""
        framework, x = as_input(self._framework, input, self._input.dtype)
        if x.shape != self._input.shape:
            raise ValueError(
                f"the input has the shape {tuple(x.shape)}; the plan is for {self._input.shape}"
            )
        if out is not None:
            check_output(framework, out, self._output.shape, self._output.dtype)
        y: _Array = framework.call(self._run, framework, x, out)
        return y

    def _run(self, framework: Framework, x: Array, y: Array) -> Array:
        x = framework.cast(x, self._output.dtype)
        output = self._output if y is None else framework.tensor(y)
        layout = self._for_layout(framework, framework.tensor(x), output)
        if y is None:
            y = self._layer.empty_output(framework)
        address, stream = framework.address, framework.stream()
        if framework.gpu is not None and (capture := capture_on(stream)):
            capture.kept.append(layout)
            self._captured.add(layout)
        execute(framework, layout.plan, layout.prepared, address(x), address(y), stream)
        return y

    def update(self, weights: ArrayLike | None = None, bias: ArrayLike | None = None) -> None:
        """Replaces what is given, on the current stream. No other thread may be using the plan."""
        self._framework.call(self._update, weights, bias)

    def _update(self, weights: ArrayLike | None, bias: ArrayLike | None) -> None:
        framework, new_weights, new_bias = self._framework, self._weights, self._bias
        if weights is not None:
            new_weights = framework.copy(as_weights(framework, weights, self._output.dtype))
            if new_weights.shape != self._weights.shape:
                raise ValueError(
                    f"the weights have the shape {tuple(new_weights.shape)}; "
                    f"the plan is for {tuple(self._weights.shape)}"
                )
            new_weights = self._as_planned(new_weights)
        if bias is not None:
            if self._bias is None:
                raise ValueError("the plan was made without a bias")
            new_bias = self._copy_bias(bias)
        if self._process != os.getpid():
            self._start_afresh()

        # If this is interrupted, the next call prepares its filter from the new weights.
        layouts, self._layouts = self._layouts, {}
        self._weights, self._bias = new_weights, new_bias
        live = {*layouts.values(), *self._captured}
        if capture := capture_on(framework.stream()):
            capture.kept.append((live, new_weights, new_bias))
        for layout in live:
            layout.prepared.update(*self._filter_arguments())
        self._layouts = layouts

    def describe(self) -> str:
        """Says what was chosen, and why not the others."""
        return self._for_example().describe()

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self._input.shape

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self._output.shape

    @property
    def backend(self) -> str:
        """Where it runs: "cpu" or "cuda"."""
        return self._for_example().backend

    @property
    def algorithm(self) -> str:
        """How it runs: "direct" or "fft"."""
        return self._for_example().algorithm

    @property
    def solver(self) -> str:
        """What runs, by a name that the `solver` option takes."""
        return self._for_example().solver

    def __repr__(self) -> str:
        return f"<olaconv.Plan: {self._input.dtype} {self.input_shape} to {self.output_shape}>"

    def __getstate__(self) -> dict[str, Any]:
        local = "_framework", "_layouts", "_captured"
        return {name: part for name, part in vars(self).items() if name not in local}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._framework, self._process = framework_of(self._weights), os.getpid()
        self._layouts, self._captured = {}, WeakSet()

    def _as_planned(self, weights: Array) -> Array:
        planned, given = self._layer.problem.filter.dtype, self._framework.names[weights.dtype]
        if given != planned and promote(given, planned) != planned:
            raise TypeError(f"the weights are {given}; the plan is for {planned}")
        return self._framework.cast(weights, planned)

    def _copy_bias(self, bias: ArrayLike) -> Array:
        framework, channels = framework_of(self._weights), self._layer.problem.filter.shape[0]
        return framework.copy(as_bias(framework, bias, self._output.dtype, channels))

    def _filter_arguments(self) -> tuple[int, int, int]:
        framework = self._framework
        bias = 0 if self._bias is None else framework.address(self._bias)
        return framework.address(self._weights), bias, framework.stream()

    def _for_layout(self, framework: Framework, x: Tensor, y: Tensor) -> _Layout:
        if self._process != os.getpid():  # a forked child cannot use its parent's GPU
            self._start_afresh()
        key = x.strides, y.strides
        if layout := self._layouts.get(key):
            return layout
        framework.refuse_capture("plan for strides that this Plan has not been called with")
        problem = self._layer.problem_for(x, y)
        plan = _olaconv.Plan(problem, for_device(self._options, self._framework.gpu))
        prepared = _olaconv.Filter(plan, *self._filter_arguments())
        self._framework.synchronise()  # so that any stream may use the filter
        layout = _Layout(plan, prepared, plan_bytes(plan, problem) + plan.filter_size)
        self._layouts = self._within_limits({**self._layouts, key: layout})
        return layout

    def _within_limits(
        self, layouts: dict[tuple[Shape, Shape], _Layout]
    ) -> dict[tuple[Shape, Shape], _Layout]:
        others = [key for key in layouts if key != (self._input.strides, self._output.strides)]
        while len(others) > 2 and (
            len(others) > _MOST_LAYOUTS
            or sum(layouts[key].bytes for key in others) > _MOST_LAYOUT_BYTES
        ):
            del layouts[others.pop(0)]
        return layouts

    def _for_example(self) -> _olaconv.Plan:
        x = self._input._replace(dtype=self._output.dtype)
        return self._for_layout(self._framework, x, self._output).plan


def _pads(pairs: Any, axes: int) -> tuple[Shape, Shape]:
    try:
        pads = [(operator.index(before), operator.index(after)) for before, after in pairs]
    except (TypeError, ValueError):
        pads = []
    if len(pads) != axes:
        raise ValueError(
            f"mode is {pairs!r}; it must be a name, or a (before, after) for each of {axes} axes"
        )
    return tuple(before for before, _ in pads), tuple(after for _, after in pads)
