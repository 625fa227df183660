#!/usr/bin/env python3
"""Makes the scoreboard's page and chart from a file that peers.py wrote.

Needs matplotlib, in this Python or in the one that ./run sets up, but neither a GPU nor PyTorch.
"""

import argparse
import sys
from pathlib import Path

from peers.outputs import check_files
from peers.scoreboard.board import Board
from peers.scoreboard.files import page_files, write_page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tsv", type=Path, help="the run's results; the .md and .svg go beside it")
    tsv = parser.parse_args().tsv
    try:
        page = tsv.with_suffix(".md")
        check_files({"the table of results": tsv}, page_files(page))
        write_page(Board.parse(tsv.read_text()), page)
    except KeyError as column:
        sys.exit(f"scoreboard_page.py: {tsv} has no column {column}")
    except (OSError, ValueError) as failure:
        sys.exit(f"scoreboard_page.py: {tsv}: {failure}")


if __name__ == "__main__":
    main()
