"""Gives each test a directory of its own, and other spellings of a path."""

from collections.abc import Callable
from pathlib import Path

import pytest

pytest.register_assert_rewrite("programs")


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@pytest.fixture(params=["same", "dots", "absolute", "link", "linked folder", "hard link"])
def respell(request: pytest.FixtureRequest) -> Callable[[str], str]:
    """Gives another path to a file in the current directory. A hard link creates the file."""

    def spell(name: str) -> str:
        other = Path(f"other-{name}")
        match request.param:
            case "dots":
                return f"./../{Path.cwd().name}/{name}"
            case "absolute":
                return str(Path(name).absolute())
            case "link":
                other.symlink_to(name)
            case "linked folder":
                other.symlink_to(".")
                return str(other / name)
            case "hard link":
                Path(name).touch()
                other.hardlink_to(name)
            case _:
                return name
        return str(other)

    return spell
