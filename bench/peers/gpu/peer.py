"""What a peer is: another library's way to compute a workload."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from peers.workload import Workload

# Given the number of one of the rotating inputs, computes its output.
Run = Callable[[int], Tensor]


@dataclass(frozen=True)
class Operands:
    workload: Workload
    inputs: list[Tensor]  # equal values in separate buffers, packed channels-first
    weights: Tensor


@dataclass(frozen=True)
class Peer:
    name: str
    prepare: Callable[[Operands], Run]  # untimed: transforms the filter, converts layouts
    variant: str = ""  # tells apart several settings that go by one name
    is_direct: bool = False  # its cost grows with the number of taps
    is_tf32: bool = False  # too inaccurate to count, but shown apart
    interior_only: bool = False  # has a boundary of its own, so its edges are not checked
