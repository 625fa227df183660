"""Runs tools/layers.py on small trees with known faults."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "tools" / "layers.py"


def faults_of(root: Path, files: dict[str, str]) -> list[str]:
    """The script checks the tree that it lies in, so a copy of it goes beside the files."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "tools").mkdir()
    script = shutil.copy(SCRIPT, root / "tools")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    faults = result.stderr.splitlines()
    assert result.returncode == (1 if faults else 0)
    return faults


def test_a_downward_include_passes(tmp_path: Path) -> None:
    files = {"src/api/a.c": '#include "runtime/b.h"\n', "runtime/b.h": ""}
    assert faults_of(tmp_path, files) == []


@pytest.mark.parametrize(
    ("user", "text", "used"),
    [
        ("runtime/a.c", '#include "src/api/b.h"\n', "src/api/b.h"),
        ("fft/a.cu", '#include "direct/b.cuh"\n', "direct/b.cuh"),
        ("python/olaconv/_problem/a.py", "from .._scipy import b\n", "python/olaconv/_scipy/b.py"),
    ],
)
def test_an_upward_or_sideways_use_fails(tmp_path: Path, user: str, text: str, used: str) -> None:
    assert faults_of(tmp_path, {user: text, used: ""}) == [
        f"{user} uses {used}, which is not in a layer below it"
    ]


def test_calls_in_a_circle_fail(tmp_path: Path) -> None:
    files = {
        "runtime/both.h": "void ping(void);\nvoid pong(void);\n",
        "runtime/ping.c": '#include "runtime/both.h"\nvoid ping(void) {\n    pong();\n}\n',
        "runtime/pong.c": '#include "runtime/both.h"\nvoid pong(void) {\n    ping();\n}\n',
    }
    (fault,) = faults_of(tmp_path, files)
    assert fault.startswith("these use each other in a circle: ")
    assert "runtime/ping.c" in fault
    assert "runtime/pong.c" in fault
