"""Large host arrays are cut up, so that temporary arrays stay small and results stay the same."""

import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import skimage.restoration
from support import NUMPY, TORCH_CPU, Kind, assert_matches, random_array

from olaconv import cache_clear, cache_info, image, ndimage, signal
from olaconv._scipy import boxes, deconvolving

on_the_host = pytest.mark.parametrize("kind", [NUMPY, TORCH_CPU], ids=str)
MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]


@pytest.fixture
def tiny_boxes(monkeypatch: pytest.MonkeyPatch, request: pytest.FixtureRequest) -> Iterator[None]:
    """Even a small array is cut, as finely as its filter allows."""
    if "kind" in request.fixturenames:  # a test that is to be skipped must not reach the last check
        request.getfixturevalue("kind").array(np.zeros(1))
    counts, cut = [], boxes._cut

    def counting(*arguments: Any) -> list[list[boxes.Piece]]:
        counts.extend(map(len, found := cut(*arguments)))
        return found

    monkeypatch.setattr(boxes, "_cut", counting)
    monkeypatch.setattr(boxes, "_SPARE_BYTES", 0)
    monkeypatch.setattr(boxes, "_FEW_SAMPLES", 0)
    yield
    assert max(counts) > 1


@on_the_host
@pytest.mark.usefixtures("tiny_boxes")
@pytest.mark.parametrize("mode", MODES)
def test_ndimage_in_boxes(kind: Kind, mode: str) -> None:
    random = np.random.default_rng(0)
    for shape, taps, origin, dtype in [
        ((101,), (6,), -3, "int64"),
        ((37, 2, 29), (4, 3, 3), (1, 0, -1), "uint32"),
        ((13, 3, 7, 4), (3, 2, 2, 2), 0, "float32"),
    ]:
        x, w = random_array(random, shape, dtype), random.integers(0, 9, taps)
        for name, weights in ("convolve", w), ("correlate", w / 8):
            settings = {"mode": mode, "cval": 3, "origin": origin}
            actual = getattr(ndimage, name)(kind.array(x), weights, **settings)
            expected = getattr(scipy.ndimage, name)(x, weights, **settings)
            assert_matches(kind.to_numpy(actual), expected, (shape, name))


@on_the_host
@pytest.mark.usefixtures("tiny_boxes")
@pytest.mark.parametrize("mode", MODES)
def test_named_filters_in_boxes(kind: Kind, mode: str) -> None:
    random = np.random.default_rng(1)
    volume, plane = random.random((27, 3, 2, 14)), random_array(random, (53, 39), "int32")
    for name, x, settings in [
        ("uniform_filter", volume, {"size": (4, 2, 2, 3), "origin": (-1, 0, 0, 0), "mode": mode}),
        ("gaussian_filter", plane, {"sigma": 0.7, "mode": (mode, "wrap"), "output": "float64"}),
        ("gaussian_laplace", plane, {"sigma": 0.7, "mode": (mode, "mirror"), "output": "float64"}),
        ("sobel", plane, {"mode": mode}),
    ]:
        actual = getattr(ndimage, name)(kind.array(x), cval=2, **settings)
        expected = getattr(scipy.ndimage, name)(x, cval=2, **settings)
        assert_matches(kind.to_numpy(actual), expected, name)


@on_the_host
@pytest.mark.usefixtures("tiny_boxes")
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_signal_in_boxes(kind: Kind, mode: str) -> None:
    random = np.random.default_rng(2)
    x, w = random_array(random, (43, 19), "int32"), random_array(random, (4, 3), "int32")
    for name, operands, settings in [
        ("convolve", (x, w), {}),
        ("correlate", (w, x), {}),
        ("convolve2d", (x, w / 4), {"boundary": "wrap"}),
        ("correlate2d", (x, w), {"boundary": "symm"}),
        ("fftconvolve", (x.T, x.T[:, :4] / 4), {"axes": 1}),
        ("fftconvolve", (x.T[:1], x.T[:5, :4] / 4), {"axes": 1}),
        ("fftconvolve", (x, w[:1] / 4), {"axes": 1}),
        ("convolve", (random.random((15, 3, 4, 8)), random.random((2, 2, 3, 2))), {}),
    ]:
        actual = getattr(signal, name)(*map(kind.array, operands), mode, **settings)
        expected = getattr(scipy.signal, name)(*operands, mode, **settings)
        assert_matches(kind.to_numpy(actual), expected, name)


@pytest.mark.usefixtures("tiny_boxes")
@pytest.mark.parametrize("mode", ["constant", "edge", "symmetric", "reflect", "wrap"])
def test_resampling_in_boxes(mode: str) -> None:
    random = np.random.default_rng(3)
    x = random_array(random, (2, 131), "int32")
    for taps, up, down in (7, 3, 2), (2, 5, 1), (9, 1, 4), (1, 2, 7):
        arguments = random.random(taps), x, up, down, -1, mode, 2
        assert_matches(signal.upfirdn(*arguments), scipy.signal.upfirdn(*arguments), (up, down))
    arguments = x, 3, 2, 1, [1.0, 3, 4, 2], mode
    assert_matches(signal.resample_poly(*arguments), scipy.signal.resample_poly(*arguments))


@on_the_host
@pytest.mark.usefixtures("tiny_boxes")
def test_masks_in_boxes(kind: Kind) -> None:
    random = np.random.default_rng(4)
    x, kernel = random_array(random, (47, 31), "int16"), random.random((4, 3))
    mask = random.random(x.shape) < 0.3
    actual = image.convolve_masked(kind.array(x), kernel, kind.array(mask))
    assert_matches(kind.to_numpy(actual), image.convolve_masked(np.where(mask, np.nan, x), kernel))


@on_the_host
@pytest.mark.parametrize("taps", [(1, 3), (4, 2), (5, 5)])
def test_richardson_lucy_in_strips(kind: Kind, taps: Any, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(deconvolving, "_STRIP_BYTES", 1)
    random = np.random.default_rng(5)
    x, psf = random.integers(1, 9, (81, 11), "uint16"), random.random(taps)
    expected = skimage.restoration.richardson_lucy(x, psf, 4, False, 1e-3)
    actual = image.richardson_lucy(kind.array(x), psf, 4, False, 1e-3)
    assert_matches(kind.to_numpy(actual), expected)


@pytest.mark.usefixtures("tiny_boxes")
def test_boxes_share_one_plan() -> None:
    cache_clear()
    ndimage.correlate(np.ones((41, 37, 43), "int32"), np.ones((3, 3, 3)), mode="constant")
    assert cache_info().entries == 1


PLANE, FOUR_AXES, TAPS = (4096, 3072), (48, 48, 64, 64), np.full((3, 3), 0.1)
LARGE_CALLS = {
    "int32": (PLANE, "int32", lambda x: ndimage.correlate(x, TAPS)),
    "int64": (PLANE, "int64", lambda x: signal.convolve(x, np.ones((3, 3), "int64"))),
    "resampling": (PLANE, "int32", lambda x: signal.upfirdn([1, 2, 1], x, 1, 4)),
    "four axes": (FOUR_AXES, "uint16", lambda x: ndimage.convolve(x, np.ones((2,) * 4) / 17)),
    "four passes": (FOUR_AXES, "uint8", lambda x: ndimage.uniform_filter(x, 3)),
    "mask": (PLANE, "float64", lambda x: image.convolve_masked(x, TAPS, np.broadcast_to(0, PLANE))),
    "deconvolution": (PLANE, "uint8", lambda x: image.richardson_lucy(x, TAPS, 1)),
}


@pytest.mark.parametrize(("shape", "dtype", "call"), LARGE_CALLS.values(), ids=LARGE_CALLS)
def test_temporary_arrays_stay_small(shape: Any, dtype: str, call: Callable[[Any], Any]) -> None:
    x = np.ones(shape, dtype)
    cache_clear()
    tracemalloc.start()
    y = call(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + cache_info().bytes - y.nbytes < (x.nbytes + y.nbytes) / 4 + 64e6
