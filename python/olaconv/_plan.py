"""A convolution that is planned once, with its filter prepared."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from numpy.typing import ArrayLike

from . import _core
from ._arrays import adopt_input, claim_output, framework_of
from ._axes import MAX_AXES
from ._cache import execute
from ._dtypes import promote
from ._framework import Array
from ._layer import (
    PerAxis,
    adopt_bias,
    adopt_weights,
    at_least,
    data_dtype,
    lay_out,
    per_axis,
    pool_settings,
)
from ._options import OptionValues, options_with, placed
from ._problem import Problem, Shape, Tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Array = TypeVar("_Array")


class Plan:
    """Convolves any number of arrays like `example` with one filter.

    Only the example's kind, device, type, shape and strides are read. The weights are copied.
    They have one to three axes of taps, and the data those axes after an optional batch axis. With
    `channels=True` the weights are `[out_channel, in_channel / groups, taps...]`, and the data has
    a channel axis before the spatial ones.

    `mode` is "full", "valid", "same", "causal", or the pads: a `(before, after)` for each axis,
    where a negative one crops. The remaining keywords are those of `olaconv.options`.

    Threads and CUDA streams may share a plan. It pickles, and is planned afresh where it arrives.
    """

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
        x = framework.adopt(example)
        dtype = data_dtype(framework.names[x.dtype])
        self._weights = framework.copy(adopt_weights(framework, weights, dtype))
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
            self._input,
            framework.tensor(self._weights),
            self._input,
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
        self._layer = lay_out(problem, mode if isinstance(mode, str) else None, bool(channels))
        self._output = self._layer.output_tensor()
        self._options = options_with(options)._replace(non_finite=non_finite)
        self._bias = None if bias is None else self._copy_bias(bias)
        self._start_afresh()
        self._for_example()

    def __call__(self, input: _Array, out: _Array | None = None) -> _Array:
        """Returns the result, in `out` if that is given. Other strides are planned on first use."""
        framework, x = adopt_input(self._home, input, self._input.dtype)
        if x.shape != self._input.shape:
            raise ValueError(
                f"the input has the shape {tuple(x.shape)}; the plan is for {self._input.shape}"
            )
        if out is None:
            y, output = self._layer.empty_output(framework), self._output
        else:
            claim_output(framework, out, self._output.shape, self._output.dtype)
            y, output = out, framework.tensor(out)
        plan, taps = self._for_layout(framework.tensor(x), output)
        address = framework.address
        execute(framework, plan, taps, address(x), address(y), framework.stream())
        return y  # type: ignore[no-any-return]

    def update(self, weights: ArrayLike | None = None, bias: ArrayLike | None = None) -> None:
        """Replaces what is given, on the current stream. No other thread may be using the plan."""
        new_weights, new_bias = self._weights, self._bias
        if weights is not None:
            new_weights = self._home.copy(adopt_weights(self._home, weights, self._input.dtype))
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
        self._weights, self._bias = new_weights, new_bias
        for _, taps in self._plans.values() if self._process == os.getpid() else ():
            taps.update(*self._filter_arguments())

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
        return {name: part for name, part in vars(self).items() if name not in ("_home", "_plans")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._home, self._process = framework_of(self._weights), os.getpid()
        self._plans: dict[tuple[Shape, Shape], tuple[_core.Plan, _core.Filter]] = {}

    def _as_planned(self, weights: Array) -> Array:
        planned, given = self._layer.problem.filter.dtype, self._home.names[weights.dtype]
        if given != planned and promote(given, planned) != planned:
            raise TypeError(f"the weights are {given}; the plan is for {planned}")
        return self._home.cast(weights, planned)

    def _copy_bias(self, bias: ArrayLike) -> Array:
        home, channels = framework_of(self._weights), self._layer.problem.filter.shape[0]
        return home.copy(adopt_bias(home, bias, self._input.dtype, channels))

    def _filter_arguments(self) -> tuple[int, int, int]:
        home = self._home
        bias = 0 if self._bias is None else home.address(self._bias)
        return home.address(self._weights), bias, home.stream()

    def _for_layout(self, x: Tensor, y: Tensor) -> tuple[_core.Plan, _core.Filter]:
        if self._process != os.getpid():  # a forked child cannot use its parent's GPU
            self._start_afresh()
        key = (x.strides, y.strides)
        if key not in self._plans:
            options = placed(self._options, self._home.gpu)
            plan = _core.Plan(self._layer.between(x, y), options)
            taps = _core.Filter(plan, *self._filter_arguments())
            self._home.synchronise()  # so that any stream may use the filter
            self._plans[key] = plan, taps
        return self._plans[key]

    def _for_example(self) -> _core.Plan:
        return self._for_layout(self._input, self._output)[0]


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
