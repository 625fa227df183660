"""The Python scripts of bench/ destroy neither their inputs nor earlier results."""

import shutil
import signal
from collections.abc import Callable
from pathlib import Path

import pytest
from programs import BENCH, ROOT, TINY_WORKLOADS, assert_refused, interrupt, run, script


@pytest.fixture(params=["cpu_peers.py", "peers.py"])
def compare(request: pytest.FixtureRequest, in_empty_directory: None) -> list[str]:
    """A command that compares the rows of f.tsv on the CPU."""
    Path("f.tsv").write_text(TINY_WORKLOADS)
    Path("earlier.tsv").write_text("earlier results\n")
    options = ["--bench", BENCH, "--file=f.tsv"]
    if request.param == "peers.py":
        return [*script("bench/peers.py", "torch"), "--backend=cpu", *options]
    return [*script("bench/cpu_peers.py", "scipy"), *options]


def test_an_output_may_not_be_the_input(compare: list[str], respell: Callable[[str], str]) -> None:
    assert_refused(*compare, "--tsv", respell("f.tsv"))


def test_a_failed_run_keeps_earlier_results(compare: list[str]) -> None:
    assert_refused(*compare, "absent", "--tsv=earlier.tsv", cause='no row named "absent"')


def test_an_interrupted_run_keeps_earlier_results_and_its_own(compare: list[str]) -> None:
    row = TINY_WORKLOADS.splitlines(keepends=True)[1]
    Path("f.tsv").write_text(TINY_WORKLOADS + "".join(f"{n}-{row}" for n in range(20)))
    interrupt([*compare, "--tsv=earlier.tsv"], "tiny", signal.SIGTERM)
    assert Path("earlier.tsv").read_text() == "earlier results\n"
    [partial] = Path().glob("earlier.tsv.partial-*")
    assert "\ntiny\t" in partial.read_text()


def test_a_finished_run_replaces_earlier_results(compare: list[str]) -> None:
    result = run(*compare, "--tsv=earlier.tsv")
    assert result.returncode == 0, result.stderr
    assert "\ntiny\t" in Path("earlier.tsv").read_text()
    assert not list(Path().glob("*.partial-*"))


@pytest.mark.parametrize("options", ["--page=f.md", "--page=p.md --tsv=./p.svg"])
def test_the_files_beside_a_page_count_as_outputs(options: str) -> None:
    Path("f.tsv").write_text(TINY_WORKLOADS)
    command = [*script("bench/peers.py", "torch"), "--backend=cpu", "--bench", BENCH]
    assert_refused(*command, "--file=f.tsv", *options.split())


@pytest.mark.parametrize("name", ["board.md", "board.svg"])
def test_a_page_may_not_replace_its_table(name: str) -> None:
    shutil.copy(ROOT / "docs/scoreboard.tsv", name)
    assert_refused(*script("bench/scoreboard_page.py"), name)


def test_a_chart_may_not_replace_its_page() -> None:
    shutil.copy(ROOT / "docs/scoreboard.tsv", "board.tsv")
    Path("board.svg").symlink_to("board.md")
    assert_refused(*script("bench/scoreboard_page.py"), "board.tsv")
