"""Times everyday calls of the Python package against the calls that people make without it.

Needs PyTorch and olaconv's package. On a GPU the rows on arrays need CuPy, and use cuCIM and NPP
where they are present. On the CPU they need SciPy, and use scikit-image where it is present.
"""

import argparse
import datetime
import importlib
import sys
from pathlib import Path

import torch

from peers.everyday.case import Setting, load
from peers.everyday.measure import Result, measure
from peers.everyday.report import HEADER, closing_lines, page_text, result_lines, table_text
from peers.everyday.rows import GROUPS, select_rows
from peers.gpu.main import peer_versions
from peers.outputs import check_files, replacing
from peers.program import BUILD_FOLDER


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"rows, or {', '.join(GROUPS)} (default: all)")
    add("--everyday", action="store_true", help="this board, and not that of the C API")
    add("--list", action="store_true", help="print the rows and their groups, and time nothing")
    add("--backend", choices=("cuda", "cpu"), default="cuda", help="for the peers too")
    add("--small", action="store_true", help="tiny arrays, to test the board itself")
    add("--quarter", action="store_true", help="arrays of a quarter of the size, for a CPU")
    add("--verbose", action="store_true", help="print every peer's time, not only the best")
    add("--tsv", type=Path, metavar="FILE", help="also write tab-separated values")
    add("--page", type=Path, metavar="FILE.md", help="also write FILE-everyday.md and its .tsv")
    add("--bench", type=Path, help="olaconv-bench, whose build's package is used if no other is")
    arguments = parser.parse_intermixed_args()
    if arguments.page:
        if arguments.page.suffix != ".md":
            parser.error(f"--page is {arguments.page}; its name must end in .md")
        arguments.page = arguments.page.with_stem(f"{arguments.page.stem}-everyday")
        arguments.tsv = arguments.tsv or arguments.page.with_suffix(".tsv")
    try:
        arguments.rows = select_rows(arguments.names)
    except ValueError as failure:
        parser.error(str(failure))
    return arguments


def load_package(bench: Path | None) -> None:
    build = (bench.resolve().parent if bench else BUILD_FOLDER).parent
    sys.path.append(str(build / "python"))
    try:
        importlib.import_module("olaconv.ndimage")
    except ImportError as failure:
        raise OSError(
            f"cannot import olaconv ({failure}); build it in {build}, or put it on PYTHONPATH"
        ) from failure


def describe_run(setting: Setting) -> list[str]:
    def version(library: str, module: str) -> str:
        try:
            return f"{library} {load(module).__version__}"
        except Exception:  # an optional library, which may be absent or broken
            return f"no {library}"

    peers = [peer_versions(torch.device("cuda" if setting.on_gpu else "cpu"))]
    if setting.on_gpu:
        peers.append(version("cuCIM", "cucim"))
    else:
        peers += [version("SciPy", "scipy"), version("scikit-image", "skimage")]
        peers.append(version("OpenCV", "cv2"))
    processor = torch.cuda.get_device_name() if setting.on_gpu else "CPU"
    arrays = ", with tiny arrays" if setting.small else ", at a quarter size" * setting.quarter
    return [
        f"{version('olaconv', 'olaconv')} on {processor}{arrays}",
        ", ".join(peers),
        datetime.datetime.now(datetime.timezone.utc).date().isoformat(),
    ]


def release_memory(setting: Setting) -> None:
    """Each library keeps plans and freed blocks, which together would fill the card."""
    load("olaconv").cache_clear()
    if setting.on_gpu:
        torch.cuda.empty_cache()
        if cupy := sys.modules.get("cupy"):
            cupy.fft.config.get_plan_cache().clear()
            cupy.get_default_memory_pool().free_all_blocks()


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        print(*(f"{row.group}\t{row.name}" for row in arguments.rows), sep="\n")
        return 0
    setting = Setting(arguments.backend == "cuda", arguments.small, arguments.quarter)
    if setting.on_gpu and not torch.cuda.is_available():
        sys.exit("peers.py: PyTorch finds no GPU; --backend cpu compares on the CPU")
    check_files({}, {"the table of results": arguments.tsv, "the page": arguments.page})
    load_package(arguments.bench)
    if not setting.on_gpu:
        load("olaconv").set_default_options(backend="cpu")
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False

    heading = describe_run(setting)
    print(*heading, "", HEADER, sep="\n", flush=True)
    results: list[Result] = []
    with replacing(arguments.tsv) as partial:
        for row in arguments.rows:
            results.append(measure(row, setting))
            partial.write_text(table_text(heading, results))  # kept if the run is cut short
            print(*result_lines(results[-1], arguments.verbose), sep="\n", flush=True)
            release_memory(setting)
    with replacing(arguments.page) as partial:
        partial.write_text(page_text(heading, results))
    print(*closing_lines(results), sep="\n")
    return 0 if all(result.is_acceptable for result in results) else 1
