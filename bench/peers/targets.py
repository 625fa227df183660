"""What targets.tsv records for each row of workloads.tsv."""

from dataclasses import dataclass
from pathlib import Path

from peers.tables import figure, read_rows

BENCH_FOLDER = Path(__file__).resolve().parents[1]
TARGETS = BENCH_FOLDER / "targets.tsv"


@dataclass(frozen=True)
class Target:
    group: str = "-"
    speedup: float | None = None
    best_peer: str | None = None
    specialist: str = "-"
    specialist_h200_ms: float | None = None


def read_targets() -> dict[str, Target]:
    return {
        row["name"]: Target(
            group=row["group"],
            speedup=figure(row["target"]),
            best_peer=row["best_peer"],
            specialist=row["specialist"],
            specialist_h200_ms=figure(row["specialist_h200_ms"]),
        )
        for row in read_rows(TARGETS)
    }
