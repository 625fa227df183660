"""olaconv-bench destroys neither its input nor earlier results."""

import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest
from programs import (
    BENCH,
    TINY_WORKLOADS,
    assert_refused,
    files_here,
    interrupt,
    run,
    run_on_full_disk,
)

SUITE = [BENCH, "suite", "f.tsv", "--backend=cpu"]


@pytest.fixture(autouse=True)
def files(in_empty_directory: None) -> None:
    Path("f.tsv").write_text(TINY_WORKLOADS)
    Path("earlier.tsv").write_text("earlier results\n")


@pytest.mark.parametrize("command", ["suite f.tsv", "host f.tsv", "solvers tiny --file f.tsv"])
def test_an_output_may_not_be_the_input(command: str, respell: Callable[[str], str]) -> None:
    assert_refused(BENCH, *command.split(), "--tsv", respell("f.tsv"))


@pytest.mark.parametrize("command", ["crossover --svg", "regret --rows"])
@pytest.mark.parametrize("name", ["earlier.tsv", "new.tsv"])
def test_two_outputs_must_differ(command: str, name: str, respell: Callable[[str], str]) -> None:
    assert_refused(BENCH, *command.split(), respell(name), "--tsv", name)


@pytest.mark.parametrize("name", ["earlier.tsv", "f.tsv"])
def test_the_standard_output_counts_as_an_output(name: str) -> None:
    before = files_here()
    with Path(name).open("a") as output:
        result = subprocess.run([*SUITE, "--tsv=earlier.tsv"], stdout=output, check=False)
    assert result.returncode == 2
    assert files_here() == before


@pytest.mark.parametrize("path", ["absent/plot.svg", "."])
def test_a_bad_path_fails_before_anything_is_written(path: str) -> None:
    assert_refused(BENCH, "crossover", "--tsv=earlier.tsv", "--svg", path, cause="cannot write")


def test_a_bad_row_name_keeps_earlier_results() -> None:
    assert_refused(*SUITE, "absent", "--tsv=earlier.tsv", cause='no row named "absent"')


def test_a_failed_write_keeps_earlier_results() -> None:
    before = files_here()
    result = run_on_full_disk(*SUITE, "--tsv=earlier.tsv")
    assert result.returncode == 1
    assert "cannot write" in result.stderr
    assert files_here() == before


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_earlier_results_and_its_own(how: signal.Signals) -> None:
    Path("earlier.svg").write_text("an earlier plot\n")
    before = files_here()
    command = [BENCH, "crossover", "--backend=cpu", "--tsv=earlier.tsv", "--svg=earlier.svg"]
    interrupt(command, "image:", how)
    [partial] = Path().glob("earlier.tsv.partial-*")
    assert "\nsignal\t3\tdirect\t" in partial.read_text()
    partial.unlink()
    assert files_here() == before


def test_results_replace_the_target_of_a_link_and_keep_its_mode() -> None:
    Path("link.tsv").symlink_to("earlier.tsv")
    Path("earlier.tsv").chmod(0o640)
    assert run(*SUITE, "--tsv=link.tsv").returncode == 0
    assert "\ntiny\t-\t-\tok\t" in Path("earlier.tsv").read_text()
    assert Path("link.tsv").is_symlink()
    assert Path("earlier.tsv").stat().st_mode & 0o777 == 0o640
    assert set(files_here()) == {"f.tsv", "earlier.tsv", "link.tsv"}


def test_results_may_go_to_a_pipe() -> None:
    result = run(*SUITE, "--tsv=/dev/stdout")
    assert result.returncode == 0
    assert "\ntiny\t-\t-\tok\t" in result.stdout
