"""Tab-separated tables, in which "-" stands for a figure that was not measured."""

import csv
from collections.abc import Iterable
from pathlib import Path


def parse_rows(text: str) -> list[dict[str, str]]:
    """For tables that this project's programs write. A user's workloads go to olaconv-bench."""
    lines = [line for line in text.split("\n") if not line.startswith("#")]
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def read_rows(path: Path) -> list[dict[str, str]]:
    return parse_rows(path.read_text())


def format_rows(comments: Iterable[str], rows: list[dict[str, str]]) -> str:
    lines = [f"# {comment}".rstrip() for comment in comments]
    lines += ["\t".join(rows[0]), *("\t".join(row.values()) for row in rows)]
    return "\n".join(lines) + "\n"


def show(value: float | None, pattern: str, suffix: str = "") -> str:
    return "-" if value is None else format(value, pattern) + suffix


def figure(cell: str) -> float | None:
    return None if cell == "-" else float(cell)
