"""The everyday board as lines for a terminal, as tab-separated values and as a page."""

import statistics
from collections.abc import Sequence

from peers.everyday.measure import Result
from peers.tables import format_rows, show

HEADER = (
    f"{'name':<24}{'olaconv ms':>11}{'difference':>12}  {'best peer':<15}{'peer ms':>9}"
    f"{'speed-up':>10}"
)


def time_or_status(result: Result) -> str:
    return result.status if result.milliseconds is None else f"{result.milliseconds:.4f}"


def every_peer(result: Result) -> str:
    return " ".join(f"{name}={time:.5g}" for name, time in result.peer_milliseconds.items()) or "-"


def result_lines(result: Result, verbose: bool) -> list[str]:
    peer, milliseconds = result.best_peer
    summary = (
        f"{result.row.name:<24}{time_or_status(result):>11}{show(result.difference, '.1e'):>12}  "
        f"{peer:<15}{show(milliseconds, '.4f'):>9}{show(result.speedup, '.2f', 'x'):>10}"
    )
    notes = [*result.notes, every_peer(result)] if verbose else result.notes
    return [summary, *("    " + note for note in notes)]


def group_means(results: Sequence[Result]) -> dict[str, str]:
    means = {}
    for group in dict.fromkeys(result.row.group for result in results):
        speedups = [result.speedup for result in results if result.row.group == group]
        known = [speedup for speedup in speedups if speedup is not None]
        mean = statistics.geometric_mean(known) if known else None
        means[group] = f"{show(mean, '.2f', 'x')} over {len(known)} of {len(speedups)} rows"
    return means


def closing_lines(results: Sequence[Result]) -> list[str]:
    means = [f"  {group:<10}{mean}" for group, mean in group_means(results).items()]
    return ["", "Geometric mean of the speed-ups", *means]


def cells(result: Result) -> dict[str, str]:
    peer, milliseconds = result.best_peer
    return {
        "name": result.row.name,
        "group": result.row.group,
        "status": result.status,
        "ms": show(result.milliseconds, ".5g"),
        "difference": show(result.difference, ".2e"),
        "best_peer": peer,
        "peer_ms": show(milliseconds, ".5g"),
        "speedup": show(result.speedup, ".3f"),
        "every_peer_ms": every_peer(result),
        "note": " ".join("; ".join(result.notes).split()) or "-",
    }


def table_text(heading: Sequence[str], results: Sequence[Result]) -> str:
    return format_rows(heading, [cells(result) for result in results])


def page_text(heading: Sequence[str], results: Sequence[Result]) -> str:
    lines = [
        "# The everyday board",
        "",
        "Each row is a call of the Python package, beside the fastest other library's call for the",
        "same result. Times are by the wall clock, for one of many calls in a loop, so Python and",
        "the filter's preparation count on both sides. `./run scoreboard --everyday` writes this",
        "page, and [benchmarks.md](benchmarks.md) gives the method.",
        "",
        *(f"- {line}" for line in heading),
    ]
    for group, mean in group_means(results).items():
        lines += ["", f"## {group}", "", f"The geometric mean of the speed-ups is {mean}.", ""]
        lines += ["| Row | olaconv, ms | Best peer | Peer, ms | Speed-up | Note |"]
        lines += ["|---|--:|---|--:|--:|---|"]
        for result in (result for result in results if result.row.group == group):
            peer, milliseconds = result.best_peer
            note = cells(result)["note"].replace("|", r"\|") if result.notes else ""
            lines.append(
                f"| `{result.row.name}` | {time_or_status(result)} | {peer} | "
                f"{show(milliseconds, '.4f')} | {show(result.speedup, '.2f', 'x')} | {note} |"
            )
    return "\n".join(lines) + "\n"
