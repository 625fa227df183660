"""Writes results without harm to the files that exist."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


def is_stream(path: Path) -> bool:
    """A pipe or a device, which has no contents to lose."""
    return path.exists() and not path.is_file() and not path.is_dir()


def identity(path: Path) -> tuple[int, int] | str:
    """Equal for all spellings of one file, whether or not it exists yet."""
    if not path.exists():
        return os.path.realpath(path)
    status = path.stat()
    return status.st_dev, status.st_ino


def check_writable(path: Path) -> None:
    folder = Path(os.path.realpath(path)).parent
    if path.is_dir():
        raise OSError(f"cannot write {path}: it is a directory")
    if not folder.is_dir():
        raise OSError(f"cannot write {path}: there is no directory {folder}")
    if not all(os.access(each, os.W_OK) for each in (folder, path) if each.exists()):
        raise OSError(f"cannot write {path}: it or its directory is read-only")


def check_files(inputs: Mapping[str, Path], outputs: Mapping[str, Path | None]) -> None:
    """Raises OSError unless each output can be written, and is neither an input nor another output.

    The keys are what a message calls the files. Nothing changes on disk.
    """
    seen = {identity(path): f"{role} ({path})" for role, path in inputs.items()}
    seen.setdefault(identity(Path("/dev/stdout")), "the standard output")
    for role, path in outputs.items():
        if path is None or is_stream(path):
            continue
        check_writable(path)
        if other := seen.get(identity(path)):
            raise OSError(
                f"{role} ({path}) is the same file as {other}, and would overwrite it; "
                "choose another name"
            )
        seen[identity(path)] = f"{role} ({path})"


@contextmanager
def replacing(path: Path | None) -> Iterator[Path]:
    """Gives a path to write, PATH.partial-XXXXXX, which replaces `path` when the block ends.

    If the block raises, `path` is left as it was, and so is whatever was written. For a `path` of
    None, what is written is discarded.
    """
    if path is None or is_stream(path):
        yield path or Path(os.devnull)
        return
    destination = Path(os.path.realpath(path))  # so that a symbolic link survives
    partial = destination.with_name(f"{destination.name}.partial-{uuid.uuid4().hex[:6]}")
    try:
        yield partial
    except BaseException:
        if partial.exists():
            print(f"{path} is unchanged; what was finished is in {partial}", file=sys.stderr)
        raise
    if destination.exists():
        shutil.copymode(destination, partial)
    partial.replace(destination)
