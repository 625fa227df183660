"""Sharpens a volume by Richardson-Lucy deconvolution.

    python deconvolve.py                                  makes its own beads and blur
    python deconvolve.py --psf psf.tif                    blurs the beads with a measured PSF
    python deconvolve.py --psf psf.tif in.tif out.tif     deconvolves a recording

Files are .npy, or TIFF stacks if tifffile is installed.
"""

import argparse
import importlib
import os
import shutil
import tempfile
import time
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

import olaconv

Volume = NDArray[np.float32]


def richardson_lucy(recorded: Volume, psf: Volume, iterations: int) -> Volume:
    """Each step scales the estimate by the back-projected ratio of the recording to its blur."""
    # The adjoint of a convolution is a correlation with the pads exchanged.
    pads = [(taps // 2, (taps - 1) // 2) for taps in psf.shape]
    blur = olaconv.Plan(recorded, psf, operation="convolve", mode=pads)
    adjoint = olaconv.Plan(recorded, psf, operation="correlate", mode=[(b, a) for a, b in pads])
    print(f"A {recorded.shape} volume and a {psf.shape} PSF, by {blur.solver}")

    # Light from near the faces leaves the volume. The floors keep rounding errors from dividing.
    seen = np.maximum(adjoint(np.ones_like(recorded)), 1e-3)
    floor = max(1e-6 * float(recorded.max()), 1e-30)
    estimate = np.full_like(recorded, recorded.mean())
    ratio, gain = np.empty_like(recorded), np.empty_like(recorded)
    for _ in range(iterations):
        np.maximum(blur(estimate, out=ratio), floor, out=ratio)
        np.divide(recorded, ratio, out=ratio)
        estimate *= np.maximum(adjoint(ratio, out=gain), 0, out=gain)
        estimate /= seen
    return estimate


def gaussian(shape: tuple[int, ...], widths: tuple[float, ...]) -> Volume:
    axes = [(np.arange(n) - n // 2) / width for n, width in zip(shape, widths, strict=True)]
    squares = sum(axis**2 for axis in np.meshgrid(*axes, indexing="ij", sparse=True))
    return np.asarray(np.exp(-squares / 2), np.float32)


def cleaned(psf: Volume) -> Volume:
    """Removes a measured PSF's camera offset and noise, and crops it to be centred on its peak."""
    offset = np.median(psf)
    noise = 1.5 * np.median(np.abs(psf - offset))
    peak = np.unravel_index(psf.argmax(), psf.shape)
    radii = [min(at, size - 1 - at) for at, size in zip(peak, psf.shape, strict=True)]
    psf = psf[tuple(slice(at - r, at + r + 1) for at, r in zip(peak, radii, strict=True))]
    return np.asarray(np.maximum(psf - offset - 3 * noise, 0), np.float32)


def beads(shape: tuple[int, ...], random: np.random.Generator) -> Volume:
    centres = (random.random(shape) < 2e-4).astype(np.float32)
    bead = 2000 * gaussian((7, 7, 7), (1.2, 1.2, 1.2))
    return np.asarray(olaconv.ndimage.convolve(centres, bead) + 5, np.float32)


def read(path: Path) -> Volume:
    values = np.load(path) if path.suffix == ".npy" else tiff().imread(path)
    if values.ndim != 3 or not np.isfinite(values).all() or values.max() <= 0:
        raise ValueError(f"{path} must hold a finite volume with some light in it")
    return np.asarray(np.maximum(values, 0), np.float32)


def write(path: Path, volume: Volume) -> None:
    """Replaces an earlier file only once the new one is complete."""
    with tempfile.TemporaryDirectory(dir=path.resolve().parent) as folder:
        partial = Path(folder, path.name)
        (np.save if path.suffix == ".npy" else tiff().imwrite)(partial, volume)
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path.resolve())


def check_output(output: Path, inputs: list[Path]) -> None:
    if not output.exists():
        return
    if not (output.is_file() and os.access(output, os.W_OK)):
        raise ValueError(f"cannot write {output}: it is read-only, or not a regular file")
    for path in inputs:
        if output.samefile(path):
            raise ValueError(f"{output} is the same file as {path}, and would overwrite it")


def tiff() -> ModuleType:
    return importlib.import_module("tifffile")


def demonstrate(psf: Volume, iterations: int) -> None:
    random = np.random.default_rng(0)
    truth = beads((48, 128, 128), random)
    light = np.maximum(olaconv.signal.fftconvolve(truth, psf, "same"), 0)
    recorded = np.asarray(random.poisson(light), np.float32)
    start = time.perf_counter()
    estimate = richardson_lucy(recorded, psf, iterations)
    print(f"{iterations} iterations took {time.perf_counter() - start:.2f} s")
    before, after = (
        np.linalg.norm(v - truth) / np.linalg.norm(truth) for v in (recorded, estimate)
    )
    print(f"The relative error went from {before:.3f} to {after:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--psf", type=Path, help="the image of one bead")
    parser.add_argument("--iterations", type=int, default=30)
    parser.add_argument("input", type=Path, nargs="?")
    parser.add_argument("output", type=Path, nargs="?")
    arguments = parser.parse_args()
    if arguments.input and not (arguments.output and arguments.psf):
        parser.error("an input needs an output and --psf")

    try:
        if arguments.output:
            check_output(arguments.output, [arguments.input, arguments.psf])
        psf = (
            cleaned(read(arguments.psf)) if arguments.psf else gaussian((19, 11, 11), (3, 1.5, 1.5))
        )
        if not psf.any():
            raise ValueError(f"{arguments.psf} has no peak above its noise")
        psf /= psf.sum()
        if arguments.input:
            estimate = richardson_lucy(read(arguments.input), psf, arguments.iterations)
            write(arguments.output, estimate)
        else:
            demonstrate(psf, arguments.iterations)
    except (ImportError, OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
