"""One run's results as they are stored, and the figures that follow from them. Needs no PyTorch."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from peers.tables import figure, read_rows, write_rows

GOAL = 3.9  # for the geometric mean of the speed-ups over all of workloads.tsv

GROUP_TITLES = {
    "direct": "Small filters",
    "fused": "Medium filters",
    "large": "Large filters and dense layers",
    "tensor": "Network layers",
    "-": "Other rows",
    "all": "All rows",
}

Row = dict[str, str]  # the cells of scoreboard.Score


@dataclass(frozen=True)
class Run:
    """What holds for every row. Each field is a line `# name: value` at the head of the file."""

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
    compared: int  # the rows that have both times, which are those in the means
    speedup: float | None
    target: float | None
    floor_share: float | None


def geometric_mean(values: Sequence[float | None]) -> float | None:
    """None unless every value is there."""
    known = [value for value in values if value]
    return statistics.geometric_mean(known) if known and len(known) == len(values) else None


def group_title(group: str) -> str:
    return GROUP_TITLES.get(group, group)


def misses_target(row: Row) -> bool:
    """Judged on the two decimals that are shown."""
    speedup, target = figure(row["speedup"]), figure(row["target"])
    return speedup is not None and target is not None and round(speedup, 2) < target


@dataclass(frozen=True)
class Board:
    run: Run
    rows: list[Row]

    @staticmethod
    def read(path: Path) -> "Board":
        lines = [line[2:] for line in path.read_text().splitlines() if line.startswith("# ")]
        notes = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
        for field in fields(Run):
            if field.name not in notes:
                raise ValueError(f"it has no line '# {field.name}: ...', as peers.py writes")
        return Board(Run(*(notes[field.name] for field in fields(Run))), read_rows(path))

    def write(self, path: Path) -> None:
        notes = [f"{name}: {value}".rstrip() for name, value in asdict(self.run).items()]
        write_rows(path, "\n# ".join(notes), self.rows)

    def groups(self) -> dict[str, list[Row]]:
        names = sorted({row["group"] for row in self.rows})
        return {name: [row for row in self.rows if row["group"] == name] for name in names}

    def floor_share(self, row: Row) -> float | None:
        """The time to move the input, the filter and the output at the copy rate, over ours."""
        rate = figure(row["gb_per_s"])
        return None if rate is None else rate / float(self.run.copy_gb_per_s)

    def mean(self, group: str, rows: Sequence[Row]) -> Mean:
        compared = [row for row in rows if figure(row["speedup"]) is not None]
        return Mean(
            group,
            len(rows),
            len(compared),
            geometric_mean([figure(row["speedup"]) for row in compared]),
            geometric_mean([figure(row["target"]) for row in compared]),
            geometric_mean([self.floor_share(row) for row in compared]),
        )

    def means(self) -> list[Mean]:
        """Each group's, if there are several, and last that of all rows."""
        means = [self.mean(name, rows) for name, rows in self.groups().items()]
        return [*(means if len(means) > 1 else []), self.mean("all", self.rows)]
