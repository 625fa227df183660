"""Writes the scoreboard's page, and its chart beside it."""

import shutil
import subprocess
import sys
from pathlib import Path

from peers.outputs import replacing
from peers.scoreboard.board import Board
from peers.scoreboard.page import page_text
from peers.targets import BENCH_FOLDER

PROJECT_PYTHON = BENCH_FOLDER.parent / ".tools/venv/bin/python"


def python_with_matplotlib() -> str:
    """./run installs matplotlib in the project's environment, not in the one that has PyTorch."""
    for python in filter(shutil.which, (sys.executable, str(PROJECT_PYTHON))):
        probe = subprocess.run(
            [python, "-c", "import matplotlib"], capture_output=True, check=False
        )
        if probe.returncode == 0:
            return python
    raise OSError("the chart needs matplotlib; install it, as ./run scoreboard and ./run test do")


def chart_text(board: Board) -> bytes:
    answer = subprocess.run(
        [python_with_matplotlib(), "-m", "peers.scoreboard.chart"],
        cwd=BENCH_FOLDER,
        input=board.text().encode(),
        stdout=subprocess.PIPE,
        check=False,
    )
    if answer.returncode != 0:
        raise OSError("matplotlib could not draw the chart")
    return answer.stdout


def page_files(page: Path) -> dict[str, Path]:
    """What write_page writes, under the names that messages use."""
    return {"the page": page, "the chart": page.with_suffix(".svg")}


def write_page(board: Board, page: Path) -> None:
    """Replaces neither file until both have been made."""
    chart = page_files(page)["the chart"]
    contents = {page: page_text(board, chart.name).encode(), chart: chart_text(board)}
    with replacing(page) as partial_page, replacing(chart) as partial_chart:
        partial_page.write_bytes(contents[page])
        partial_chart.write_bytes(contents[chart])
