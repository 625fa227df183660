"""The scoreboard as a page of Markdown."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from peers.outputs import replacing
from peers.scoreboard.board import GOAL, Board, Row, group_title, misses_target
from peers.scoreboard.chart import draw_chart
from peers.tables import figure, read_rows, show

WORKLOADS = Path(__file__).resolve().parents[2] / "workloads.tsv"

KEY = """\
| Column | Meaning |
|---|---|
| olaconv | Its time in ms for the planner's pick, with the data in place and a prepared filter |
| Best peer | The fastest [general library](benchmarks.md#comparing-with-other-libraries) that \
is as accurate, of the peers timed in the same run |
| Speed-up | The peer's time over olaconv's. It is bold where it is below the target |
| Specialist | A research code's time, as `bench/targets.tsv` records it from another run on an \
H200. It is shown only on that card |
| Error | olaconv's relative L2 error. A result that fails `olaconv_verify` gets no time |
| Floor | The time to move the input, the filter and the output once at the copy rate, as a share \
of olaconv's. At 100% nothing but memory is left to wait for |"""


def paragraph(*sentences: str) -> str:
    text = " ".join(filter(None, sentences))
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join(cells) + " |" for cells in (header, *rows))
    return "\n".join([head, "|---" * len(header) + "|", *body])


def milliseconds(cell: str) -> str:
    """Three significant digits, and never an exponent."""
    value = figure(cell)
    return "-" if not value else f"{value:.{max(2 - math.floor(math.log10(value)), 0)}f}"


def code(cell: str) -> str:
    return cell if cell == "-" else f"`{cell}`"


def count(rows: Sequence[Row], what: str, named: bool = True) -> str:
    names = ", ".join(code(row["name"]) for row in rows)
    return f"{what}: {len(rows) or 'none'}" + (f" ({names})." if rows and named else ".")


def verdict(board: Board) -> str:
    mean = board.means()[-1]
    compared = [row for row in board.rows if row["speedup"] != "-"]
    failed = [row for row in board.rows if row["status"] != "ok"]
    lone = [row for row in board.rows if row["status"] == "ok" and row not in compared]
    specialised = [row for row in board.rows if "-" not in (row["ms"], row["specialist_ms"])]
    workloads = {row["name"] for row in read_rows(WORKLOADS)}
    is_whole = {row["name"] for row in compared} == workloads
    slower = [row for row in specialised if float(row["ms"]) > float(row["specialist_ms"])]
    return paragraph(
        f"Over {mean.compared} workloads, olaconv's speed-up over the best general library has a "
        f"geometric mean of **{mean.speedup:.2f}x**."
        if mean.speedup
        else "No row has both olaconv's time and a peer's.",
        f"The goal is {GOAL}x."
        if is_whole
        else f"The goal of {GOAL}x is for the {len(workloads)} rows of `bench/workloads.tsv`, so "
        "this run does not test it.",
        count([row for row in compared if float(row["speedup"]) < 1], "Slower than the best peer"),
        count(slower, "Slower than a specialist") if specialised else "",
        count([row for row in compared if misses_target(row)], "Below their own targets"),
        count(failed, "Wrong or not run") if failed else "",
        count(lone, "Without a peer's time", named=False) if lone else "",
    )


def conditions(board: Board) -> str:
    run = board.run
    peers = (
        "With `--quick`: on each row, only the peer that `bench/targets.tsv` records as the best"
        if run.is_quick
        else "Without `--quick`: all of them, but direct ones only on filters of up to "
        f"{run.max_direct_taps} taps"
    )
    return table(
        ("Processor", run.processor),
        [
            ("Copy rate", f"{float(run.copy_gb_per_s):,.0f} GB/s, read and written, in this run"),
            ("Version", run.olaconv),
            ("Peers", run.peers),
            ("Peers timed", peers),
            ("Command", code(f"./run scoreboard {run.options}".strip()) + f", on {run.date}"),
            ("Method", "[The benchmark's](benchmarks.md#method); rows as in `bench/workloads.tsv`"),
        ],
    )


def means_table(board: Board) -> str:
    return table(
        ("Geometric mean", "Rows", "Speed-up", "Target", "Floor"),
        [
            (
                group_title(mean.group),
                str(mean.rows) if mean.compared == mean.rows else f"{mean.compared} of {mean.rows}",
                show(mean.speedup, ".2f", "x"),
                show(mean.target, ".2f", "x"),
                show(mean.floor_share, ".0%"),
            )
            for mean in board.means()
        ],
    )


def row_cells(board: Board, row: Row) -> dict[str, str]:
    speedup = show(figure(row["speedup"]), ".2f", "x")
    specialist = f"{row['specialist']} {milliseconds(row['specialist_ms'])}"
    return {
        "Row": code(row["name"]),
        "Solver": code(row["candidate"].partition(":")[0]),
        "olaconv": milliseconds(row["ms"]) if row["status"] == "ok" else f"**{row['status']}**",
        "Best peer": code(row["best_peer"]),
        "Its time": milliseconds(row["peer_ms"]),
        "Speed-up": f"**{speedup}**" if misses_target(row) else speedup,
        "Target": show(figure(row["target"]), "g", "x"),
        "Specialist": "-" if row["specialist"] == "-" else specialist,
        "cuDNN with TF32": milliseconds(row["tf32_peer_ms"]),
        "Error": show(figure(row["error"]), ".1e").replace("e-0", "e-"),
        "Floor": show(board.floor_share(row), ".0%"),
    }


def group_table(board: Board, rows: Sequence[Row]) -> str:
    """Leaves out any column that is empty."""
    cells = [row_cells(board, row) for row in rows]
    header = [name for name in cells[0] if any(row[name] != "-" for row in cells)]
    return table(header, [[row[name] for name in header] for row in cells])


def page_files(path: Path) -> dict[str, Path]:
    """What write_page writes."""
    return {"the page": path, "the chart": path.with_suffix(".svg")}


def write_page(board: Board, path: Path) -> None:
    """Writes the chart too, beside the page."""
    chart = page_files(path)["the chart"]
    parts = [
        "<!-- Generated by ./run scoreboard. Change bench/peers/scoreboard/page.py, not this file. -->",
        "# Scoreboard",
        verdict(board),
        means_table(board),
        f"![Each row's speed-up, target and share of the memory floor]({chart.name})",
        "## The run",
        conditions(board),
        KEY,
    ]
    for group, rows in board.groups().items():
        parts += [f"## {group_title(group)}", group_table(board, rows)]
    for file, text in ((chart, draw_chart(board)), (path, "\n\n".join(parts) + "\n")):
        with replacing(file) as partial:
            partial.write_text(text)
