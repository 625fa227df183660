"""A benchmark problem, and how accurate a peer must be on it."""

import math
from dataclasses import dataclass

# Relative L2 errors. That for float32 admits a plain running sum, and is a tenth of TF32's error.
ERROR_LIMITS = {"f32": 2e-5, "c64": 2e-5, "f64": 1e-12, "c128": 1e-12, "f16": 2e-3, "bf16": 2e-2}
TF32_ERROR_LIMIT = 3e-3


@dataclass(frozen=True)
class Axis:
    size: int
    taps: int
    step: int
    dilation: int
    mode: str

    @property
    def span(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    @property
    def before(self) -> int:
        return {"valid": 0, "same": self.span // 2}.get(self.mode, self.span - 1)

    @property
    def after(self) -> int:
        return {"full": self.span - 1, "same": (self.span - 1) // 2}.get(self.mode, 0)

    @property
    def positions(self) -> int:
        """The outputs that there would be with a step of 1."""
        return self.before + self.size + self.after - self.span + 1

    @property
    def outputs(self) -> int:
        return (self.positions - 1) // self.step + 1


@dataclass(frozen=True)
class Workload:
    name: str
    dtype: str
    batch: int
    in_channels: int
    out_channels: int
    groups: int
    axes: tuple[Axis, ...]
    boundary: str
    filter_dtype: str
    epilogue: str
    layout: str

    @property
    def channels_last(self) -> bool:
        """In the input."""
        return self.layout != "channels-first"

    @property
    def unsupported_feature(self) -> str:
        """What the row has that no peer is set up for; empty if there is nothing."""
        if self.dtype == "i8":
            return "int8 data"
        if self.filter_dtype not in ("same", self.dtype):
            return f"{self.filter_dtype} taps on {self.dtype} data"
        return "" if self.epilogue == "none" else "an epilogue"

    @property
    def taps(self) -> int:
        return math.prod(axis.taps for axis in self.axes)

    @property
    def products(self) -> int:
        return math.prod(self.output_shape) * math.prod(self.filter_shape[1:])

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.batch, self.in_channels, *(axis.size for axis in self.axes))

    @property
    def filter_shape(self) -> tuple[int, ...]:
        sources = self.in_channels // self.groups
        return (self.out_channels, sources, *(axis.taps for axis in self.axes))

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (self.batch, self.out_channels, *(axis.outputs for axis in self.axes))

    @property
    def is_plain_filtering(self) -> bool:
        """One channel in, one of the same size out: what image libraries offer."""
        return self.in_channels == self.out_channels == 1 and all(
            axis.mode == "same" and axis.step == axis.dilation == 1 for axis in self.axes
        )


def workload_of(row: dict[str, str]) -> Workload:
    """Takes a row in the normal form that `olaconv-bench workloads` prints."""
    per_axis = [row[column].split("x") for column in ("size", "filter", "stride", "dilation")]
    return Workload(
        name=row["name"],
        dtype=row["dtype"],
        batch=int(row["batch"]),
        in_channels=int(row["in_channels"]),
        out_channels=int(row["out_channels"]),
        groups=int(row["groups"]),
        axes=tuple(
            Axis(int(size), int(taps), int(step), int(dilation), row["padding"])
            for size, taps, step, dilation in zip(*per_axis, strict=True)
        ),
        boundary=row["boundary"],
        filter_dtype=row["filter_dtype"],
        epilogue=row["epilogue"],
        layout=row["layout"],
    )


def row_of(workload: Workload) -> dict[str, str]:
    """The inverse of `workload_of`."""

    def per_axis(member: str) -> str:
        return "x".join(str(getattr(axis, member)) for axis in workload.axes)

    return {
        "name": workload.name,
        "dtype": workload.dtype,
        "batch": str(workload.batch),
        "in_channels": str(workload.in_channels),
        "out_channels": str(workload.out_channels),
        "groups": str(workload.groups),
        "size": per_axis("size"),
        "filter": per_axis("taps"),
        "stride": per_axis("step"),
        "padding": workload.axes[0].mode,
        "boundary": workload.boundary,
        "dilation": per_axis("dilation"),
        "layout": workload.layout,
        "filter_dtype": workload.filter_dtype,
        "epilogue": workload.epilogue,
    }
