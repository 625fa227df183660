#!/usr/bin/env python3
"""Compares olaconv with PyTorch, CuPy and NPP. --help lists the options."""

import sys

from peers.gpu.main import main

if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as failure:
        sys.exit(f"peers.py: {failure}")
