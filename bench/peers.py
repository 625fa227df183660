#!/usr/bin/env python3
"""Compares olaconv with PyTorch, CuPy and NPP. --help lists the options."""

import sys

from peers.everyday.main import main as everyday_board
from peers.gpu.main import main as workloads_board

if __name__ == "__main__":
    try:
        sys.exit(everyday_board() if "--everyday" in sys.argv else workloads_board())
    except OSError as failure:
        sys.exit(f"peers.py: {failure}")
