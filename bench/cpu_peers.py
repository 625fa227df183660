#!/usr/bin/env python3
"""Times the CPU backend beside SciPy, OpenCV and PyTorch, row by row and on equal threads.

Needs SciPy. The other two are used where they are present.
"""

import argparse
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from scipy import fft

from peers.cpu.libraries import set_threads, versions
from peers.cpu.measure import ArrayResult, measure_all
from peers.outputs import check_files, replacing
from peers.program import find_bench, read_workloads, run_bench
from peers.tables import format_rows, show
from peers.workload import Workload

HERE = Path(__file__).resolve().parent
LIBRARIES = ("scipy", "opencv", "torch")
HEADER = (
    f"{'name':<18}{'one call':>9}{'planned':>9}"
    + "".join(f"{library:>11}{'':>8}" for library in LIBRARIES)
    + "  best of SciPy; candidate"
)


@dataclass(frozen=True)
class Comparison:
    one_call: dict[str, str]  # these two are rows of `olaconv-bench suite --tsv`
    planned: dict[str, str]
    results: list[ArrayResult]

    def joined(self, other: "Comparison") -> "Comparison":
        """The fastest of each from two rounds."""

        def faster(*rows: dict[str, str]) -> dict[str, str]:
            return min(rows, key=lambda row: float(row["ms"]))

        return Comparison(
            faster(self.one_call, other.one_call),
            faster(self.planned, other.planned),
            self.results + other.results,
        )

    def best(self, library: str) -> tuple[float | None, str]:
        timed = [
            (result.milliseconds, result.function)
            for result in self.results
            if result.library == library and result.milliseconds is not None
        ]
        return min(timed, default=(None, "-"))

    def speedup(self, library: str) -> float | None:
        milliseconds, _ = self.best(library)
        return None if milliseconds is None else milliseconds / float(self.one_call["ms"])

    def cells(self) -> dict[str, str]:
        cells = {
            "name": self.one_call["name"],
            "candidate": self.one_call["candidate"],
            "one_call_ms": self.one_call["ms"],
            "planned_ms": self.planned["ms"],
        }
        for library in LIBRARIES:
            milliseconds, cells[f"{library}_best"] = self.best(library)
            cells[f"{library}_ms"] = show(milliseconds, ".5g")
            cells[f"{library}_speedup"] = show(self.speedup(library), ".3f")
        return cells

    def lines(self, verbose: bool) -> list[str]:
        line = f"{self.one_call['name']:<18}"
        line += "".join(f"{float(ours['ms']):>9.3f}" for ours in (self.one_call, self.planned))
        for library in LIBRARIES:
            line += f"{show(self.best(library)[0], '.3f'):>11}"
            line += f"{show(self.speedup(library), '.2f', 'x'):>8}"
        notes = [
            f"    {result.library} {result.function}: "
            + (result.failure or show(result.milliseconds, ".3f", " ms"))
            for result in self.results
            if verbose or result.failure
        ]
        return [f"{line}  {self.best('scipy')[1]}; {self.one_call['candidate']}", *notes]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="NAME", help="rows of the file (default: all)")
    add("--file", type=Path, default=HERE / "cpu.tsv", help="the workloads file")
    add("--bench", help="olaconv-bench (default: that in build/, else that on PATH)")
    add("--threads", type=int, default=1, metavar="N", help="for every library (default: 1)")
    add("--instructions", choices=("auto", "portable", "avx2", "avx512"), default="auto")
    add("--rounds", type=int, default=1, metavar="N", help="keep the best of N (default: 1)")
    add("--verbose", action="store_true", help="print every peer's time, not only the best")
    add("--tsv", type=Path, metavar="FILE", help="also write tab-separated values")
    arguments = parser.parse_intermixed_args()
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    return arguments


def run_olaconv(arguments: argparse.Namespace, name: str, *flags: str) -> dict[str, str]:
    words = ["suite", str(arguments.file), name, "--backend", "cpu", *flags]
    words += ["--threads", str(arguments.threads), "--instructions", arguments.instructions]
    rows, status = run_bench(arguments.bench, words, subprocess.DEVNULL)
    if status != 0 or rows[0]["status"] != "ok":
        sys.exit(f"cpu_peers.py: no time for {name}" + "".join(f": {row['note']}" for row in rows))
    return rows[0]


def compare(arguments: argparse.Namespace, workload: Workload) -> Comparison:
    name = workload.name
    one_call = run_olaconv(arguments, name, "--one-call")
    planned = run_olaconv(arguments, name, "--no-verify")  # verified by the line above
    with fft.set_workers(arguments.threads):
        return Comparison(one_call, planned, list(measure_all(workload)))


def closing_line(library: str, comparisons: list[Comparison]) -> str:
    speedups = [(row.speedup(library), row.one_call["name"]) for row in comparisons]
    known = [(speedup, name) for speedup, name in speedups if speedup]
    if not known:
        return f"{library:<8}ran no row"
    mean, (least, name) = statistics.geometric_mean(speedup for speedup, _ in known), min(known)
    return (
        f"{library:<8}geometric mean {mean:.2f}x over {len(known)} rows; "
        f"least {least:.2f}x, on {name}"
    )


def main() -> None:
    arguments = parse_arguments()
    program = Path(find_bench(arguments.bench))
    check_files(
        {"the workloads file": arguments.file, "olaconv-bench": program}, {"--tsv": arguments.tsv}
    )
    workloads = read_workloads(arguments.bench, arguments.file, arguments.rows)
    set_threads(arguments.threads)
    # NumPy asks Linux for huge pages. This has olaconv-bench's malloc do the same.
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
    title = f"Milliseconds with --threads {arguments.threads}; {versions()}"
    print(title)
    best: dict[str, Comparison] = {}
    with replacing(arguments.tsv) as partial:
        for _ in range(arguments.rounds):
            print(f"\n{HEADER}", flush=True)
            for name in arguments.rows or workloads:
                latest = compare(arguments, workloads[name])
                best[name] = best[name].joined(latest) if name in best else latest
                partial.write_text(format_rows([title], [row.cells() for row in best.values()]))
                print(*best[name].lines(arguments.verbose), sep="\n", flush=True)
    print("", *(closing_line(library, list(best.values())) for library in LIBRARIES), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except OSError as failure:
        sys.exit(f"cpu_peers.py: {failure}")
