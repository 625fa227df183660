"""The scoreboard as a page of Markdown."""

import math
import textwrap
from collections.abc import Iterable, Sequence

from peers.scoreboard.board import Board, Row, group_title
from peers.tables import figure, show

KEY = """\
| Column | Meaning |
|---|---|
| olaconv | Its time in ms for the planner's pick, with the data in place and a prepared filter |
| Best peer | The fastest [general library](benchmarks.md#comparing-with-other-libraries) that \
is as accurate, of the peers timed in the same run |
| Speed-up | The peer's time over olaconv's |
| Specialist | A research code's time, recorded in another run on an H200. It is shown only on \
that card |
| Error | olaconv's relative L2 error. A result that fails `olaconv_verify` gets no time |
| Bandwidth | The bytes of the input, the filter and the output over olaconv's time, as a share of \
the copy rate. At 100% the kernel is bound by memory alone |"""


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


def summary(board: Board) -> str:
    mean = board.means()[-1]
    compared = [row for row in board.rows if row["speedup"] != "-"]
    failed = [row for row in board.rows if row["status"] != "ok"]
    uncompared = [row for row in board.rows if row["status"] == "ok" and row not in compared]
    specialised = [row for row in board.rows if "-" not in (row["ms"], row["specialist_ms"])]
    slower = [row for row in specialised if float(row["ms"]) > float(row["specialist_ms"])]
    return paragraph(
        f"Over {mean.compared} workloads, olaconv's speed-up over the best general library has a "
        f"geometric mean of **{mean.speedup:.2f}x**."
        if mean.speedup
        else "No row has both olaconv's time and a peer's.",
        count([row for row in compared if float(row["speedup"]) < 1], "Slower than the best peer"),
        count(slower, "Slower than a specialist") if specialised else "",
        count(failed, "Wrong or not run") if failed else "",
        count(uncompared, "Without a peer's time", named=False) if uncompared else "",
    )


def conditions(board: Board) -> str:
    run = board.run
    peers = (
        "With `--quick`: on each row, only the peer that was the best in a full run"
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
        ("Geometric mean", "Rows", "Speed-up", "Bandwidth"),
        [
            (
                group_title(mean.group),
                str(mean.rows) if mean.compared == mean.rows else f"{mean.compared} of {mean.rows}",
                show(mean.speedup, ".2f", "x"),
                show(mean.bandwidth_share, ".0%"),
            )
            for mean in board.means()
        ],
    )


def row_cells(board: Board, row: Row) -> dict[str, str]:
    specialist = f"{row['specialist']} {milliseconds(row['specialist_ms'])}"
    return {
        "Row": code(row["name"]),
        "Solver": code(row["candidate"].partition(":")[0]),
        "olaconv": milliseconds(row["ms"]) if row["status"] == "ok" else f"**{row['status']}**",
        "Best peer": code(row["best_peer"]),
        "Its time": milliseconds(row["peer_ms"]),
        "Speed-up": show(figure(row["speedup"]), ".2f", "x"),
        "Specialist": "-" if row["specialist"] == "-" else specialist,
        "cuDNN with TF32": milliseconds(row["tf32_peer_ms"]),
        "Error": show(figure(row["error"]), ".1e").replace("e-0", "e-"),
        "Bandwidth": show(board.bandwidth_share(row), ".0%"),
    }


def group_table(board: Board, rows: Sequence[Row]) -> str:
    """Leaves out any column that is empty."""
    cells = [row_cells(board, row) for row in rows]
    header = [name for name in cells[0] if any(row[name] != "-" for row in cells)]
    return table(header, [[row[name] for name in header] for row in cells])


def page_text(board: Board, chart_name: str) -> str:
    parts = [
        "<!-- Generated by ./run scoreboard. Change bench/peers/scoreboard/, not this file. -->",
        "# Scoreboard",
        summary(board),
        means_table(board),
        f"![Each row's speed-up and share of the copy bandwidth]({chart_name})",
        "## The run",
        conditions(board),
        KEY,
    ]
    for group, rows in board.groups().items():
        parts += [f"## {group_title(group)}", group_table(board, rows)]
    return "\n\n".join(parts) + "\n"
