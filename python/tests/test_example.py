import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "deconvolve.py"


def test_deconvolution_halves_the_error() -> None:
    printed = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    [(before, after)] = re.findall(r"from ([\d.]+) to ([\d.]+)", printed)
    assert float(after) < float(before) / 2
