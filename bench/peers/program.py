"""Runs `olaconv-bench` and reads its results."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from peers.tables import parse_rows, read_rows
from peers.workload import Workload, workload_of

BUILD_FOLDER = Path(__file__).resolve().parents[2] / "build/bench"


def find_bench(bench: str | None) -> str:
    search_path = os.pathsep.join([str(BUILD_FOLDER), *os.get_exec_path()])
    program = shutil.which(bench or "olaconv-bench", path=search_path)
    if not program:
        raise OSError("cannot find olaconv-bench; build it with ./run bench, or give --bench")
    return program


def bench_version(bench: str | None) -> str:
    command = [find_bench(bench), "--version"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return answer.stdout.strip() or "olaconv of unknown version"


def read_workloads(bench: str | None, file: Path, names: Sequence[str]) -> dict[str, Workload]:
    """The named rows, or all. If the file is bad, olaconv-bench says why and this exits."""
    command = [find_bench(bench), "workloads", str(file), *names]
    answer = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if answer.returncode != 0:
        raise SystemExit(answer.returncode)
    return {row["name"]: workload_of(row) for row in parse_rows(answer.stdout)}


def run_bench(
    bench: str | None, words: Sequence[str], progress: int
) -> tuple[list[dict[str, str]], int]:
    """Gives its rows and its exit status. What it prints goes to the descriptor `progress`."""
    with tempfile.TemporaryDirectory() as folder:
        tsv = Path(folder, "results.tsv")
        command = [find_bench(bench), *words, "--tsv", str(tsv)]
        status = subprocess.run(command, stdout=progress, check=False).returncode
        return (read_rows(tsv) if tsv.exists() else []), status
