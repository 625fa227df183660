"""Finds the programs under test, and runs them in the current directory."""

import importlib.util
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OLACONV_BUILD_DIR", ROOT / "build")).resolve()
BENCH = str(BUILD / "bench/olaconv-bench")

Result = subprocess.CompletedProcess[str]

HEADER = "name\tdtype\tbatch\tin_channels\tout_channels\tgroups\tsize\tfilter\tstride\tpadding\n"
TINY_WORKLOADS = HEADER + "tiny\tf32\t1\t1\t1\t1\t16x16\t3\t1\tsame\n"


def example(name: str) -> str:
    path = BUILD / "examples" / name
    if not path.exists():
        pytest.skip(f"this build has no {name} example")
    return str(path)


def script(path: str, *modules: str) -> list[str]:
    """The command for a Python script. Skips the test if any of the modules is missing."""
    for module in modules:
        if not importlib.util.find_spec(module):
            pytest.skip(f"{path} needs {module}")
    return [sys.executable, str(ROOT / path)]


def run(*command: str, before: Callable[[], None] | None = None) -> Result:
    return subprocess.run(
        command, capture_output=True, text=True, check=False, timeout=120, preexec_fn=before
    )


def run_on_full_disk(*command: str) -> Result:
    """No file can grow beyond 100 bytes."""

    def limit_files() -> None:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    return run(*command, before=limit_files)


def interrupt(command: list[str], marker: str, how: signal.Signals) -> None:
    """Sends the signal once the program has printed a line that starts with `marker`."""
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell may ignore it
    ) as process:
        assert process.stdout
        assert any(line.startswith(marker) for line in process.stdout)
        process.send_signal(how)
        process.stdout.read()
    assert process.returncode == -how


def files_here() -> dict[str, bytes]:
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(*command: str, cause: str = "is the same file as") -> None:
    """The command fails, names the cause, and creates, changes and removes no file."""
    before = files_here()
    result = run(*command)
    assert result.returncode > 0
    assert cause in result.stderr
    assert files_here() == before
