"""Draws problems like those that people run. A problem depends only on its name and the scale.

    dense2d-1-14    the kind, the seed, and the number in the draw, where the kinds take turns

Counts and lengths are log-uniform in their kind's ranges, and the batch brings the largest tensor
to a size that is log-uniform too. A problem that is too large or too laborious is drawn again.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Literal, TypeVar

from peers.workload import Axis, Workload

Range = tuple[int, int]
Option = TypeVar("Option")
ONE = (1, 1)


@dataclass(frozen=True)
class Kind:
    """A value's share of a list is its probability."""

    axes: int
    side: Range
    taps: Range
    sources: Range = ONE  # input channels in a group
    targets: Range = ONE  # output channels in a group
    groups: Range = ONE
    steps: Sequence[int] = (1, 1, 1, 2)
    dilations: Sequence[int] = (1, 1, 1, 1, 1, 1, 1, 1, 2, 4)
    most_batch: int = 512
    module: Literal["nn", "signal", "ndimage"] = "nn"  # whose function is called
    is_causal: bool = False


def plain(axes: int, side: Range, taps: Range, groups: Range = ONE) -> Kind:
    """Without steps or dilation, which SciPy's functions lack."""
    return Kind(axes, side, taps, groups=groups, steps=(1,), dilations=(1,), most_batch=64)


KINDS = {
    "dense1d": Kind(1, (200, 32000), (1, 41), (16, 1024), (16, 1024), dilations=(1, 1, 1, 3, 9)),
    "dense2d": Kind(2, (7, 256), (1, 9), (16, 512), (16, 512)),
    "dense3d": Kind(3, (8, 128), (1, 7), (4, 128), (8, 128), most_batch=16),
    "narrow2d": Kind(2, (32, 1024), (3, 21), (2, 32), (1, 16)),
    "grouped1d": Kind(1, (200, 16000), (3, 128), (2, 64), (2, 64), (2, 32), steps=(1, 1, 2, 4)),
    "grouped2d": Kind(2, (7, 128), (3, 7), (2, 64), (2, 64), (2, 64)),
    "depthwise1d": Kind(1, (200, 32000), (2, 127), groups=(32, 4096)),
    "depthwise2d": Kind(2, (7, 256), (3, 31), groups=(16, 1024)),
    "depthwise3d": Kind(3, (8, 128), (3, 9), groups=(8, 256), most_batch=16),
    "stem": Kind(2, (28, 640), (3, 16), (1, 4), (8, 256), steps=(1, 1, 2, 2, 4), dilations=(1,)),
    "bank": Kind(1, (8000, 480000), (8, 2048), ONE, (4, 1024), steps=(1, 1, 2, 5, 16, 160, 256)),
    "causal": replace(plain(1, (256, 131072), (2, 131072), (64, 2048)), is_causal=True),
    "signal": replace(plain(1, (20000, 2**25), (3, 100000), (1, 16)), module="signal"),
    "colour": replace(plain(2, (256, 4096), (3, 101), (3, 4)), module="signal"),
    "image": replace(plain(2, (256, 8192), (2, 127)), module="ndimage"),
    "volume": replace(plain(3, (32, 512), (2, 31)), module="ndimage"),
}

DTYPES = {
    "nn": ("f32", "f16", "bf16"),
    "signal": ("f32", "f32", "f64", "c64"),
    "ndimage": ("f32", "f32", "f64"),
}
BOUNDARIES = {
    "nn": ("constant",) * 14 + ("mirror", "wrap"),
    "signal": ("constant",),
    "ndimage": ("constant", "symmetric", "symmetric", "nearest", "mirror", "wrap"),
}


@dataclass(frozen=True)
class Scale:
    most_elements: int  # of any tensor
    most_products: float  # where channels are summed or outputs skipped, which an FFT helps little
    shrinking: float = 1  # the power to which the ranges of lengths and channels are raised


GPU_SCALE = Scale(2**26, 1e11)
CPU_SCALE = Scale(2**22, 1e9)
TINY_SCALE = Scale(2**13, 1e6, 0.5)
SIZE_RANGE = 64  # the most elements over the fewest


class Dice:
    """Uses only `random()`, whose sequence for a seed is the same in every version of Python."""

    def __init__(self, name: str, scale: Scale) -> None:
        self.fraction, self.shrinking = Random(name).random, scale.shrinking

    def one_in(self, count: int) -> bool:
        return self.fraction() * count < 1

    def pick(self, options: Sequence[Option]) -> Option:
        return options[int(self.fraction() * len(options))]

    def count(self, bounds: Range) -> int:
        least, most = (math.ceil(bound**self.shrinking) for bound in bounds)
        return int(least * ((most + 1) / least) ** self.fraction())

    def channels(self, bounds: Range, are_round: bool) -> int:
        """A round count is 2 or 3 times a power of two, as in most networks."""
        count = self.count(bounds)
        unit = 1 << max(count.bit_length() - 2, 0)
        return count // unit * unit if are_round else count


def draw_axes(dice: Dice, kind: Kind) -> tuple[Axis, ...]:
    def per_axis(bounds: Range, are_equal: bool) -> list[int]:
        counts = [dice.count(bounds) for _ in range(kind.axes)]
        return counts[:1] * kind.axes if are_equal else counts

    sizes = per_axis(kind.side, kind.module == "nn" and not dice.one_in(4))
    is_odd = not (kind.is_causal or dice.one_in(6))
    taps = [count | is_odd for count in per_axis(kind.taps, not dice.one_in(6))]
    step = dice.pick(kind.steps)
    dilation = dice.pick(kind.dilations) if step == 1 < max(taps) else 1
    if kind.module == "nn":  # whose padding is the same at both ends
        is_padded = all(count % 2 for count in taps) and not dice.one_in(5)
        mode = "causal" if kind.is_causal else "same" if is_padded else "valid"
    else:
        mode = "same" if kind.module == "ndimage" else dice.pick(("same", "full", "valid"))
    return tuple(Axis(*each, step, dilation, mode) for each in zip(sizes, taps, strict=True))


def largest_tensor(problem: Workload) -> int:
    return max(map(math.prod, (problem.input_shape, problem.filter_shape, problem.output_shape)))


def is_sensible(problem: Workload, scale: Scale) -> bool:
    suits_fft = problem.filter_shape[1] == 1 and problem.axes[0].step == 1
    return (
        all(axis.span <= axis.size and axis.step <= max(axis.taps, 2) for axis in problem.axes)
        and scale.most_elements / SIZE_RANGE <= largest_tensor(problem) <= scale.most_elements
        and (suits_fft or problem.products <= scale.most_products)
    )


def kind_of(name: str) -> str:
    return name.partition("-")[0]


def is_name(word: str) -> bool:
    return kind_of(word) in KINDS and re.fullmatch(r"\w+-[0-9]+-[0-9]+", word) is not None


def names_in_draw(seed: int, count: int, kinds: Sequence[str]) -> list[str]:
    return [f"{kinds[number % len(kinds)]}-{seed}-{number}" for number in range(count)]


def problem_named(name: str, scale: Scale) -> Workload:
    kind, dice = KINDS[kind_of(name)], Dice(name, scale)
    dtype, boundary = dice.pick(DTYPES[kind.module]), dice.pick(BOUNDARIES[kind.module])
    has_bias = kind.module == "nn" and dice.one_in(2)
    is_interleaved = kind_of(name) == "colour" or dice.one_in(4 if kind.axes == 1 else 2)
    has_planar_output = kind.module == "nn" and kind.axes == 1 and not kind.is_causal  # as PyTorch
    layout = "channels-last-input" if has_planar_output else "channels-last"
    are_round = not dice.one_in(5)
    while True:
        groups, sources, targets = (
            dice.channels(bounds, are_round) for bounds in (kind.groups, kind.sources, kind.targets)
        )
        axes = draw_axes(dice, kind)
        one_item = Workload(
            name=name,
            dtype=dtype,
            batch=1,
            in_channels=groups * sources,
            out_channels=groups * targets,
            groups=groups,
            axes=axes,
            boundary=boundary if axes[0].mode == "same" else "constant",
            filter_dtype="same",
            epilogue="bias" if has_bias else "none",
            layout=layout if is_interleaved and groups * sources > 1 else "channels-first",
        )
        elements = scale.most_elements / SIZE_RANGE ** dice.fraction()
        batch = min(round(elements / largest_tensor(one_item)), kind.most_batch)
        if batch > 0 and is_sensible(problem := replace(one_item, batch=batch), scale):
            return problem
