"""One run's results as they are stored, and the figures that follow from them."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

from peers.tables import figure, format_rows, parse_rows

GROUP_TITLES = {
    "direct": "Small filters",
    "fused": "Medium filters",
    "large": "Large filters and dense layers",
    "tensor": "Network layers",
    "-": "Other rows",
    "all": "All rows",
}

Row = dict[str, str]  # as gpu.score.Score.cells gives it


@dataclass(frozen=True)
class Run:
    """The conditions of a run. Each field is a line `# name: value` at the head of the file."""

    processor: str
    olaconv: str
    peers: str
    date: str
    options: str
    max_direct_taps: str
    copy_gb_per_s: str

    @property
    def is_on_h200(self) -> bool:
        return "H200" in self.processor

    @property
    def is_quick(self) -> bool:
        return "--quick" in self.options.split()


@dataclass(frozen=True)
class Mean:
    group: str
    rows: int
    compared: int  # the rows with olaconv's time and a peer's; only these are averaged
    speedup: float | None
    bandwidth_share: float | None


def geometric_mean(values: Sequence[float | None]) -> float | None:
    """None unless every value is there."""
    known = [value for value in values if value]
    return statistics.geometric_mean(known) if known and len(known) == len(values) else None


def group_title(group: str) -> str:
    return GROUP_TITLES.get(group, group)


@dataclass(frozen=True)
class Board:
    run: Run
    rows: list[Row]

    @staticmethod
    def parse(text: str) -> "Board":
        lines = [line[2:] for line in text.splitlines() if line.startswith("# ")]
        notes = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
        for field in fields(Run):
            if field.name not in notes:
                raise ValueError(f"it has no line '# {field.name}: ...', as peers.py writes")
        if not (rows := parse_rows(text)):
            raise ValueError("it has no rows")
        return Board(Run(*(notes[field.name] for field in fields(Run))), rows)

    def text(self) -> str:
        notes = [f"{name}: {value}" for name, value in asdict(self.run).items()]
        return format_rows(notes, self.rows)

    def groups(self) -> dict[str, list[Row]]:
        names = sorted({row["group"] for row in self.rows})
        return {name: [row for row in self.rows if row["group"] == name] for name in names}

    def bandwidth_share(self, row: Row) -> float | None:
        """olaconv's effective bandwidth over that of a plain copy in the same run."""
        rate = figure(row["gb_per_s"])
        return None if rate is None else rate / float(self.run.copy_gb_per_s)

    def mean(self, group: str, rows: Sequence[Row]) -> Mean:
        compared = [row for row in rows if figure(row["speedup"]) is not None]
        return Mean(
            group,
            len(rows),
            len(compared),
            geometric_mean([figure(row["speedup"]) for row in compared]),
            geometric_mean([self.bandwidth_share(row) for row in compared]),
        )

    def means(self) -> list[Mean]:
        """Each group's, if there are several, and last that of all rows."""
        means = [self.mean(name, rows) for name, rows in self.groups().items()]
        return [*(means if len(means) > 1 else []), self.mean("all", self.rows)]
