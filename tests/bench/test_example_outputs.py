"""The examples destroy neither their inputs nor an earlier output."""

import random
import struct
import wave
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
from programs import BUILD, assert_refused, example, files_here, run, run_on_full_disk, script


@dataclass(frozen=True)
class Example:
    command: list[str]  # all but the output's path
    inputs: list[str]
    output: str
    signature: bytes  # what a file of its format starts with


def write_png(name: str, side: int) -> None:
    """Grey noise."""
    noise = random.Random(1)
    rows = b"".join(b"\0" + noise.randbytes(side) for _ in range(side))
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    ]
    with Path(name).open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for chunk in chunks:
            file.write(struct.pack(">I", len(chunk) - 4) + chunk)
            file.write(struct.pack(">I", zlib.crc32(chunk)))


def write_wav(name: str, frames: int) -> None:
    with wave.open(name, "wb") as file:
        file.setparams((1, 2, 8000, frames, "NONE", ""))
        file.writeframes(random.Random(frames).randbytes(2 * frames))


@pytest.fixture(params=["blur", "reverb", "deconvolve"])
def program(
    request: pytest.FixtureRequest, in_empty_directory: None, monkeypatch: pytest.MonkeyPatch
) -> Example:
    if request.param == "blur":
        write_png("in.png", 32)
        return Example([example("blur"), "in.png", "1"], ["in.png"], "out.png", b"\x89PNG")
    if request.param == "reverb":
        write_wav("in.wav", 500)
        write_wav("room.wav", 20)
        inputs = ["in.wav", "room.wav"]
        return Example([example("reverb"), *inputs], inputs, "out.wav", b"RIFF")

    if not any(BUILD.glob("python/olaconv/_olaconv*.so")):
        pytest.skip("this build has no Python package")
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    command = script("examples/deconvolve.py")
    numpy = pytest.importorskip("numpy")
    numpy.save("in.npy", numpy.ones((6, 6, 6)))
    numpy.save("psf.npy", numpy.pad([[[1.0]]], 1))
    command += ["--iterations=1", "--psf=psf.npy", "in.npy"]
    return Example(command, ["in.npy", "psf.npy"], "out.npy", b"\x93NUMPY")


def test_the_output_may_not_be_an_input(program: Example, respell: Callable[[str], str]) -> None:
    for name in program.inputs:
        assert_refused(*program.command, respell(name))


def test_a_failed_write_keeps_the_earlier_output(program: Example) -> None:
    Path(program.output).write_text("earlier\n")
    before = files_here()
    assert run_on_full_disk(*program.command, program.output).returncode == 1
    assert files_here() == before


def test_a_finished_run_replaces_the_earlier_output(program: Example) -> None:
    Path(program.output).write_text("earlier\n")
    result = run(*program.command, program.output)
    assert result.returncode == 0, result.stderr
    assert Path(program.output).read_bytes().startswith(program.signature)
    assert set(files_here()) == {*program.inputs, program.output}
