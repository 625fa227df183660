"""Draws each row's speed-up and its share of the copy bandwidth, with matplotlib.

It reads the scoreboard's table on the standard input, and writes SVG to the standard output.
"""

import math
import sys

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from peers.scoreboard.board import Board, Row, group_title
from peers.tables import figure, show

FASTER, SLOWER, BANDWIDTH, GRID = "#2f74b5", "#c8372d", "#8b98a5", "#e4e7eb"
INCHES_PER_LINE = 0.2


def label_on_right(axes: Axes, line: int, text: str, weight: str = "normal") -> None:
    axes.annotate(
        text,
        (1, line),
        xycoords=("axes fraction", "data"),
        xytext=(42, 0),
        textcoords="offset points",
        horizontalalignment="right",
        verticalalignment="center",
        fontweight=weight,
    )


def draw_speedup(axes: Axes, line: int, row: Row) -> None:
    if speedup := figure(row["speedup"]):
        axes.barh(line, speedup - 1, 0.65, left=1, color=FASTER if speedup >= 1 else SLOWER)
        label_on_right(axes, line, f"{speedup:.2f}x")
    else:
        label_on_right(axes, line, "no peer" if row["status"] == "ok" else row["status"])


def draw_bandwidth(axes: Axes, line: int, share: float | None) -> None:
    if share:
        axes.barh(line, 1, 0.65, color=GRID)
        axes.barh(line, share, 0.65, color=BANDWIDTH)
        label_on_right(axes, line, f"{share:.0%}")


def set_speedup_scale(axes: Axes, board: Board) -> None:
    """Logarithmic, so that twice as slow is as long a bar as twice as fast."""
    speedups = [1, 2, *filter(None, (figure(row["speedup"]) for row in board.rows))]
    powers = range(math.floor(math.log2(min(speedups))), math.ceil(math.log2(max(speedups))) + 1)
    axes.set_xscale("log", base=2)
    axes.set_xlim(2 ** powers[0], 2 ** powers[-1])
    axes.set_xticks(
        [2**power for power in powers],
        [f"{2**power}x" if power >= 0 else f"1/{2**-power}" for power in powers],
    )
    axes.tick_params(labeltop=True)
    axes.grid(axis="x", color=GRID)
    axes.set_axisbelow(True)


def title(board: Board) -> str:
    mean = board.means()[-1]
    peers = "each row's recorded best peer" if board.run.is_quick else "all peers"
    return (
        f"olaconv against the best general library, on {board.run.processor}\n"
        f"Geometric mean {show(mean.speedup, '.2f', 'x')} over {mean.compared} workloads, "
        f"timed beside {peers}"
    )


def draw(board: Board) -> Figure:
    groups = board.groups()
    lines = len(board.rows) + 2 * len(groups) - 1  # each group has a heading, and a gap above it
    chart = Figure((9, 1.4 + INCHES_PER_LINE * lines), layout="constrained")
    chart.suptitle(title(board), parse_math=False)
    speedups, shares = chart.subplots(1, 2, sharey=True, width_ratios=(3, 1))
    speedups.set_title("Speed-up (logarithmic)", loc="left")
    shares.set_title("Share of copy bandwidth", loc="left")

    names: list[str] = []
    headings = []
    for group, rows in groups.items():
        headings.append(len(names))
        mean = show(board.mean(group, rows).speedup, ".2f", "x")
        label_on_right(speedups, len(names), mean, "bold")
        names.append(group_title(group))
        for row in rows:
            draw_speedup(speedups, len(names), row)
            draw_bandwidth(shares, len(names), board.bandwidth_share(row))
            names.append(row["name"])
        names.append("")

    speedups.set_yticks(range(lines), names[:lines], parse_math=False)
    speedups.set_ylim(lines - 0.5, -0.5)
    for line in headings:
        speedups.get_yticklabels()[line].set_fontweight("bold")
    set_speedup_scale(speedups, board)
    shares.set(xlim=(0, 1), xticks=[])
    for axes in (speedups, shares):
        axes.set_frame_on(False)
        axes.tick_params(which="both", length=0)
    return chart


if __name__ == "__main__":
    # Text stays text, and with fixed identifiers and no date the same table gives the same file.
    matplotlib.rcdefaults()
    matplotlib.rc("svg", fonttype="none", hashsalt="olaconv")
    matplotlib.rc("font", size=9)
    matplotlib.rc("figure.constrained_layout", w_pad=0.15, h_pad=0.1)
    draw(Board.parse(sys.stdin.read())).savefig(sys.stdout, format="svg", metadata={"Date": None})
