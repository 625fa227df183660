import inspect
from typing import Any

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from support import Kind, assert_matches, on_every_kind, random_array

import olaconv
from olaconv import ndimage

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
DTYPES = ["float32", "float64", "complex64", "complex128", "int16", "int64", "uint8"]


def test_signatures_are_scipys() -> None:
    for ours, theirs in [(olaconv.ndimage, scipy.ndimage), (olaconv.signal, scipy.signal)]:
        for name in ours.__all__:
            our, their = (inspect.signature(getattr(module, name)) for module in (ours, theirs))
            bare = [each.replace(annotation=each.empty) for each in our.parameters.values()]
            assert bare == list(their.parameters.values())


@on_every_kind
@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_random_problems_match_scipy(kind: Kind, name: str) -> None:
    for seed in range(150):
        random = np.random.default_rng(seed)
        rank = random.integers(1, 6)
        axes = random.permutation(rank)[: random.integers(1, 4)].tolist()
        x = random_array(random, random.integers(2, 7, rank), random.choice(DTYPES))
        w = random_array(random, random.integers(1, 6, len(axes)), random.choice(DTYPES))
        taps = [w.shape[sorted(axes).index(axis)] for axis in axes] if w.ndim < rank else w.shape
        origin = [int(random.integers(-(count // 2), (count + 1) // 2)) for count in taps]
        settings = {"mode": MODES[seed % 5], "cval": 3, "origin": origin, "axes": axes}
        expected = getattr(scipy.ndimage, name)(x, w, **settings)
        actual = getattr(ndimage, name)(kind.array(x), kind.array(w), **settings)
        assert_matches(kind.to_numpy(actual), expected, seed)


@on_every_kind
@pytest.mark.parametrize("name", ["convolve1d", "correlate1d"])
def test_random_lines_match_scipy(kind: Kind, name: str) -> None:
    for seed in range(100):
        random = np.random.default_rng(seed)
        rank, taps = random.integers(1, 6), int(random.integers(1, 12))
        x = random_array(random, random.integers(1, 6, rank), random.choice(DTYPES))
        w = random_array(random, taps, random.choice(DTYPES))
        axis, origin = random.integers(-rank, rank), random.integers(-(taps // 2), (taps + 1) // 2)
        settings = (axis, None, MODES[seed % 5], 2 * (seed % 2), origin)
        expected = getattr(scipy.ndimage, name)(x, w, *settings)
        actual = getattr(ndimage, name)(kind.array(x), kind.array(w), *settings)
        assert_matches(kind.to_numpy(actual), expected, seed)


def test_batch_axes_that_do_not_merge() -> None:
    x = random_array(np.random.default_rng(0), (4, 6, 5, 7, 6, 5))[::-1, :3, 1:, ::2, :4, 1:3]
    assert_matches(ndimage.convolve1d(x, [1, 2, 4], 2), scipy.ndimage.convolve1d(x, [1, 2, 4], 2))


@on_every_kind
@pytest.mark.parametrize("algorithm", ["direct", "fft"])
def test_a_nan_reaches_only_its_footprint(kind: Kind, algorithm: Any) -> None:
    x = random_array(np.random.default_rng(0), (70, 90), "float32")
    x[30, 40], x[1, 88] = np.nan, -np.inf
    disc = np.hypot(*np.ogrid[-7:8, -7:8]) < 7
    with olaconv.options(algorithm=algorithm):
        image = ndimage.convolve(kind.array(x), kind.array(disc))
        lines = ndimage.correlate1d(kind.array(x), [1, 0, 0, 2])
    assert_matches(kind.to_numpy(image), scipy.ndimage.convolve(x, disc))
    assert_matches(kind.to_numpy(lines), scipy.ndimage.correlate1d(x, [1, 0, 0, 2]))


@on_every_kind
@pytest.mark.parametrize("weight", [1, 1.0, 1 / 512])
def test_truncation_sees_no_fft_noise(kind: Kind, weight: float) -> None:
    x, w = np.full((64, 64), 7, "int32"), np.full((32, 32), weight)
    with olaconv.options(algorithm="fft"):
        actual = ndimage.correlate(kind.array(x), kind.array(w))
    assert_matches(kind.to_numpy(actual), np.full_like(x, 7 * 1024 * weight))


@on_every_kind
def test_output_is_filled_and_returned(kind: Kind) -> None:
    x, w = random_array(np.random.default_rng(0), (12, 12)), np.arange(6.0).reshape(2, 3)
    expected = scipy.ndimage.convolve(x, w)
    data = kind.array(x)
    wide, single = kind.array(np.zeros((12, 24))), kind.array(np.zeros((12, 12), "float32"))
    for output in (kind.array(x), wide[:, ::2], kind.array(x).T, single, data):
        assert ndimage.convolve(data, w, output) is output
        result = kind.to_numpy(output)
        assert_matches(result, expected.astype(result.dtype))
    for dtype in ("int16", np.float32, kind.module.int32):
        as_numpy = dtype if dtype is not kind.module.int32 else "int32"
        actual = ndimage.convolve(kind.array(x), w, dtype)
        assert_matches(kind.to_numpy(actual), scipy.ndimage.convolve(x, w, as_numpy))


def test_foreign_byte_orders() -> None:
    x = np.arange(5, dtype=">f4")
    for output in (None, ">f8", ">i2"):
        expected = scipy.ndimage.correlate(x, [1, 2], output)
        assert_matches(ndimage.correlate(x, [1, 2], output), expected)
    assert ndimage.correlate(x, [1, 2], np.zeros(5, ">f4")).tolist() == [0, 2, 5, 8, 11]


@pytest.mark.parametrize(
    "settings",
    [
        {"mode": "symm"},
        {"mode": ["wrap", "wrap"]},
        {"origin": 2},
        {"origin": [0]},
        {"axes": [0]},
        {"axes": [0, 0]},
        {"axes": [0, 2]},
        {"cval": 1j},
        {"output": np.zeros(3)},
        {"output": np.broadcast_to(0.0, (4, 4))},
        {"output": object},
    ],
    ids=str,
)
def test_bad_arguments_raise_what_scipy_does(settings: dict[str, Any]) -> None:
    x, w = np.ones((4, 4)), np.ones((3, 3))
    with pytest.raises((RuntimeError, TypeError, ValueError)) as theirs:
        scipy.ndimage.correlate(x, w, **settings)
    with pytest.raises(theirs.type):
        ndimage.correlate(x, w, **settings)
