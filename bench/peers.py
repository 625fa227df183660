#!/usr/bin/env python3
"""Times olaconv and the best general libraries on the same workloads, in one run on one card.

Needs PyTorch. CuPy and NPP are used where they are present.
"""

import argparse
import importlib
import sys
from collections.abc import Callable
from pathlib import Path

import torch

from comparison.bench import run_bench
from comparison.cupy_peer import cupy_peers
from comparison.host_peer import from_host
from comparison.measure import measure_all
from comparison.npp_peer import npp_peers, npp_version
from comparison.peer import Peer
from comparison.scoreboard import HEADER, Score, closing_lines
from comparison.tables import (
    Target,
    Workload,
    parse_workload,
    read_rows,
    read_targets,
    write_rows,
)
from comparison.torch_peers import torch_peers

HERE = Path(__file__).resolve().parent
PASSED_THROUGH = ("backend", "algorithm", "solver", "precision", "workspace-limit", "time-limit")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="NAME", help="rows, or groups of targets.tsv (default: all)")
    add("--file", type=Path, default=HERE / "workloads.tsv", help="the workloads file")
    add("--bench", help="olaconv-bench (default: that in build/, else that on PATH)")
    add("--quick", action="store_true", help="time only the best peer that targets.tsv knows")
    add("--host", action="store_true", help="from and to pageable host memory, against PyTorch")
    add("--tf32", action="store_true", help="also show cuDNN with TF32, which does not count")
    add("--verbose", action="store_true", help="print every peer's time, not only the best")
    add("--tsv", type=Path, metavar="FILE", help="also write tab-separated values")
    add(
        "--max-direct-taps",
        type=int,
        default=256,
        metavar="N",
        help="leave out direct peers on larger filters, where they take minutes (default: 256)",
    )
    add = parser.add_argument_group("as for olaconv-bench").add_argument
    add("--backend", choices=("cuda", "cpu"), default="cuda", help="for the peers too")
    add("--algorithm", choices=("auto", "direct", "fft"))
    add("--solver", metavar="NAME")
    add("--precision", choices=("default", "strict", "fast"))
    add("--workspace-limit", metavar="SIZE")
    add("--time-limit", metavar="SECONDS")
    return parser.parse_intermixed_args()


def select_names(arguments: argparse.Namespace, targets: dict[str, Target]) -> list[str]:
    """Expands groups. olaconv-bench reports a name that is neither a group nor a row."""
    names = []
    for word in arguments.rows:
        names += [name for name, target in targets.items() if target.group == word] or [word]
    return names


def run_olaconv(
    arguments: argparse.Namespace, names: list[str]
) -> tuple[list[dict[str, str]], int]:
    """Gives its rows and its exit status. It runs before the peers, and has the card to itself."""
    words = ["host" if arguments.host else "suite", str(arguments.file), *names]
    for option in PASSED_THROUGH:
        value = getattr(arguments, option.replace("-", "_"))
        if value and not (arguments.host and option == "backend"):
            words += [f"--{option}", value]
    rows, status = run_bench(arguments.bench, words, sys.stderr.fileno())
    return [row for row in rows if row.get("memory") != "pinned"], status


def choose_peers(arguments: argparse.Namespace, workload: Workload, target: Target) -> list[Peer]:
    peers = list(torch_peers(workload))
    if arguments.host:
        peers = [from_host(peer) for peer in peers]
    elif arguments.backend == "cuda":
        peers += [*cupy_peers(workload), *npp_peers(workload)]
    peers = [
        peer
        for peer in peers
        if (arguments.tf32 or not peer.is_tf32)
        and (workload.taps <= arguments.max_direct_taps or not peer.is_direct)
    ]
    if arguments.quick and any(peer.name == target.best_peer for peer in peers):
        names = {target.best_peer}
        if target.best_peer == "torch-conv-nhwc" and workload.in_channels == 1:
            names.add("torch-conv")  # one channel is in both layouts, so the record may mean either
        return [peer for peer in peers if peer.name in names or peer.is_tf32]
    return peers


def describe_machine(device: torch.device) -> str:
    if device.type != "cuda":
        return f"CPU; PyTorch {torch.__version__} on {torch.get_num_threads()} threads"

    def version(library: str, ask: Callable[[], object]) -> str:
        try:
            return f"{library} {ask()}"
        except Exception:  # a peer that needs the library reports the reason
            return f"no {library}"

    versions = [
        f"PyTorch {torch.__version__}",
        f"CUDA {torch.version.cuda}",
        version("cuDNN", torch.backends.cudnn.version),
        version("CuPy", lambda: importlib.import_module("cupy").__version__),
        version("NPP", npp_version),
    ]
    return f"{torch.cuda.get_device_name(device)}; {', '.join(versions)}"


def main() -> int:
    arguments = parse_arguments()
    if arguments.backend == "cuda" and not torch.cuda.is_available():
        sys.exit("peers.py: PyTorch finds no GPU; --backend cpu compares on the CPU")
    if arguments.tsv:
        arguments.tsv.write_text("")  # a bad path fails now, not after the timing
    targets = read_targets(HERE / "targets.tsv")
    our_rows, status = run_olaconv(arguments, select_names(arguments, targets))
    if not our_rows:
        return status

    workload_rows = {row["name"]: row for row in read_rows(arguments.file)}
    device = torch.device(arguments.backend)
    machine = describe_machine(device)
    print(f"\n{machine}\n\n{HEADER}", flush=True)
    scores = []
    for ours in our_rows:
        workload = parse_workload(workload_rows[ours["name"]])
        target = Target() if arguments.host else targets.get(workload.name, Target())
        results = []
        if ours["status"] == "ok" and not workload.beyond_peers:
            results = list(measure_all(choose_peers(arguments, workload, target), workload, device))
        scores.append(Score(ours, target, results, workload.beyond_peers))
        print(*scores[-1].lines(arguments.verbose, "H200" in machine), sep="\n", flush=True)
        if arguments.tsv:
            # A run that is cut short keeps its rows.
            write_rows(arguments.tsv, machine, [score.cells() for score in scores])
    print(*closing_lines(scores), sep="\n")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as failure:
        sys.exit(f"peers.py: {failure}")
