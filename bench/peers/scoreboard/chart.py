"""The scoreboard as an SVG chart: for each row, its speed-up and its share of the memory floor."""

import math
from dataclasses import dataclass
from html import escape

from peers.scoreboard.board import Board, Row, group_title, misses_target
from peers.tables import figure, show

WIDTH, MARGIN, TOP, LINE = 880, 20, 128, 19  # LINE is the height of a row
NAMES_RIGHT, BARS_LEFT, BARS_RIGHT, FIGURES_RIGHT = 160, 176, 600, 660
FLOOR_LEFT, FLOOR_WIDTH = 700, 120

INK, FAINT, GRID = "#1f2328", "#59636e", "#e4e7eb"
MET, MISSED, LOST, FLOOR = "#2f74b5", "#eda43b", "#c8372d", "#8b98a5"


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    """`y` is the middle of the letters."""
    place = f'x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}" {style}'.strip()
    return f"<text {place}>{escape(words)}</text>"


def box(left: float, right: float, y: float, colour: str, height: float = 12) -> str:
    return (
        f'<rect x="{min(left, right):.1f}" y="{y - height / 2:.1f}" '
        f'width="{max(abs(right - left), 1):.1f}" height="{height}" fill="{colour}"/>'
    )


def target_mark(x: float, y: float) -> str:
    return box(x - 1, x + 1, y, INK, 16)


@dataclass(frozen=True)
class Scale:
    """Logarithmic, so that twice as slow is as long a bar as twice as fast."""

    lowest: int  # powers of two
    highest: int

    @staticmethod
    def fitting(board: Board) -> "Scale":
        values = [figure(row[column]) for row in board.rows for column in ("speedup", "target")]
        powers = [math.log2(value) for value in (1, 2, *values) if value]
        return Scale(math.floor(min(powers)), math.ceil(max(powers)))

    def x(self, speedup: float) -> float:
        share = (math.log2(speedup) - self.lowest) / (self.highest - self.lowest)
        return BARS_LEFT + share * (BARS_RIGHT - BARS_LEFT)


def heading(board: Board) -> list[str]:
    mean, run = board.means()[-1], board.run
    title = f"olaconv against the best general library, on {run.processor}"
    summary = f"Geometric mean {show(mean.speedup, '.2f', 'x')} over {mean.compared} workloads"
    peers = "each row's recorded best peer" if run.is_quick else "all peers"
    shapes = [
        text(MARGIN, 26, title, style='font-size="17" font-weight="bold"'),
        text(MARGIN, 48, f"{summary}, timed beside {peers}", style=f'fill="{FAINT}"'),
        text(BARS_LEFT, TOP - 26, "Speed-up (logarithmic)", style='font-weight="bold"'),
        text(FLOOR_LEFT, TOP - 26, "Share of memory floor", style='font-weight="bold"'),
        target_mark(MARGIN + 1, 72),
        text(MARGIN + 10, 72, "Target"),
    ]
    legend = ((MET, "Meets it"), (MISSED, "Below it"), (LOST, "Slower than the peer"))
    for place, (colour, words) in enumerate(legend, 1):
        x = MARGIN + 90 * place
        shapes += [box(x, x + 12, 72, colour), text(x + 18, 72, words)]
    return shapes


def grid(scale: Scale, top: float, bottom: float) -> list[str]:
    return [
        box(x - 0.5, x + 0.5, (top + bottom) / 2, GRID if power else FAINT, bottom - top)
        for power in range(scale.lowest, scale.highest + 1)
        for x in [scale.x(2**power)]
    ]


def axis(scale: Scale, y: float) -> list[str]:
    return [
        text(scale.x(2**power), y, f"{2**power}x" if power >= 0 else f"1/{2**-power}", "middle")
        for power in range(scale.lowest, scale.highest + 1)
    ]


def draw_row(board: Board, scale: Scale, row: Row, y: float) -> list[str]:
    speedup, target, share = figure(row["speedup"]), figure(row["target"]), board.floor_share(row)
    shapes = [text(NAMES_RIGHT, y, row["name"], "end")]
    if speedup:
        colour = LOST if speedup < 1 else MISSED if misses_target(row) else MET
        shapes.append(box(scale.x(1), scale.x(speedup), y, colour))
        shapes.append(text(FIGURES_RIGHT, y, f"{speedup:.2f}x", "end"))
    else:
        reason = "no peer" if row["status"] == "ok" else row["status"]
        shapes.append(text(FIGURES_RIGHT, y, reason, "end", f'fill="{LOST}"'))
    if target:
        shapes.append(target_mark(scale.x(target), y))
    if share:
        shapes.append(box(FLOOR_LEFT, FLOOR_LEFT + FLOOR_WIDTH, y, GRID))
        shapes.append(box(FLOOR_LEFT, FLOOR_LEFT + FLOOR_WIDTH * min(share, 1), y, FLOOR))
        shapes.append(text(WIDTH - MARGIN, y, f"{share:.0%}", "end"))
    return shapes


def draw_chart(board: Board) -> str:
    scale = Scale.fitting(board)
    shapes = [*heading(board), *axis(scale, TOP - 6)]
    y = TOP + LINE * 0.75
    for group, rows in board.groups().items():
        mean = show(board.mean(group, rows).speedup, ".2f", "x")
        shapes.append(text(MARGIN, y, group_title(group), style='font-weight="bold"'))
        shapes.append(text(FIGURES_RIGHT, y, mean, "end", 'font-weight="bold"'))
        shapes += grid(scale, y + LINE / 2, y + LINE * (len(rows) + 0.5))
        for place, row in enumerate(rows, 1):
            shapes += draw_row(board, scale, row, y + LINE * place)
        y += LINE * (len(rows) + 1.5)
    shapes += axis(scale, y - LINE / 2)

    height = round(y + MARGIN)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    return "\n".join([opening, box(0, WIDTH, height / 2, "white", height), *shapes, "</svg>\n"])
