"""What a `Plan` has prepared from its weights, for each layout of its input and output."""

import os
from dataclasses import dataclass
from weakref import WeakSet

from .. import _olaconv
from .._cuda.capture_mode import relaxed_capture_mode
from .._cuda.graphs import capture_on
from .._execution.plans import plan_bytes
from .._frameworks.arrays import framework_of
from .._frameworks.base import Array
from .._problem.structs import Options, Problem, Shape

Strides = tuple[Shape, Shape]  # of the input and the output

# Beside the example's layout, a plan keeps the latest two and as many more as these limits allow.
_MOST_LAYOUTS, _MOST_LAYOUT_BYTES = 64, 64 << 20


@dataclass(eq=False)
class Layout:
    """The library's plan and filter for one pair of input and output strides."""

    plan: _olaconv.Plan
    prepared: _olaconv.Filter
    bytes: int


class Layouts:
    """One version of a plan's weights and bias, with the layouts that are prepared for it.

    The weights never change: an update makes another version. So a call that a signal handler
    interrupts goes on with the version that it started with, whatever the handler does.
    """

    def __init__(self, weights: Array, bias: Array | None) -> None:
        self.weights, self.bias = weights, bias
        self.framework, self.process = framework_of(weights), os.getpid()
        self.by_strides: dict[Strides, Layout] = {}  # replaced whole, since other threads read it
        self.captured: WeakSet[Layout] = WeakSet()  # those that CUDA graphs keep alive
        self.running_threads: set[int] = set()  # those in a call on host arrays

    def make(self, problem: Problem, options: Options) -> Layout:
        with relaxed_capture_mode(self.framework.gpu):
            plan = _olaconv.Plan(problem, options)
            prepared = _olaconv.Filter(plan, *self._filter_arguments())
            self.framework.synchronise()  # so that any stream may use the filter
        return Layout(plan, prepared, plan_bytes(plan, problem) + plan.filter_size)

    def keep(self, strides: Strides, layout: Layout, example: Strides) -> None:
        """Drops the oldest layouts that are over the limits, but never the example's."""
        layouts = {**self.by_strides, strides: layout}
        others = [key for key in layouts if key != example]
        while len(others) > 2 and (
            len(others) > _MOST_LAYOUTS
            or sum(layouts[key].bytes for key in others) > _MOST_LAYOUT_BYTES
        ):
            del layouts[others.pop(0)]
        self.by_strides = layouts

    def take_over(self, old: "Layouts") -> None:
        """Moves the previous version's layouts here, and prepares their filters again in place.

        If a call is still using them, or this is interrupted, later calls make new ones.
        """
        if old.running_threads:
            return
        self.captured = old.captured
        layouts, old.by_strides = old.by_strides, {}
        live = {*layouts.values(), *self.captured}
        if capture := capture_on(self.framework.stream()):
            capture.kept.append((live, self.weights, self.bias))
        for layout in live:
            layout.prepared.update(*self._filter_arguments())
        self.by_strides = layouts

    def _filter_arguments(self) -> tuple[int, int, int]:
        framework = self.framework
        bias = 0 if self.bias is None else framework.address(self.bias)
        return framework.address(self.weights), bias, framework.stream()
