"""Integer results are exact at any size, and large ones keep the FFT."""

from typing import Any

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from support import Kind, assert_matches, on_every_kind, planned_algorithms

import olaconv
from olaconv import ndimage, signal

MODES: list[Any] = ["full", "same", "valid"]
DTYPES = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NUMPY_PADS: dict[Any, Any] = {
    "reflect": "symmetric",
    "constant": "constant",
    "nearest": "edge",
    "mirror": "reflect",
    "wrap": "wrap",
}
EPOCH = 1_700_000_000_000_000_000


def random_integers(random: np.random.Generator, shape: Any, dtype: Any) -> Any:
    """Half the time they fill their type, and otherwise a random number of its bits."""
    limits = np.iinfo(dtype)
    unused = int(random.integers(limits.bits) * random.integers(2))
    return random.integers(limits.min >> unused, limits.max >> unused, shape, dtype, endpoint=True)


def by_python_integers(x: Any, w: Any, mode: str, cval: int) -> Any:
    """`ndimage.correlate1d`, with integers that cannot overflow."""
    pads = len(w) // 2, (len(w) - 1) // 2
    if mode == "constant":
        padded = [cval] * pads[0] + x.tolist() + [cval] * pads[1]
    else:
        padded = np.pad(x, pads, NUMPY_PADS[mode]).tolist()
    return np.correlate(np.array(padded, object), w.astype(object))


@on_every_kind
def test_differences_of_timestamps(kind: Kind) -> None:
    times = kind.array(EPOCH + np.array([1, 4, 9]))
    assert kind.to_numpy(signal.convolve(times, [1, -1], "valid")).tolist() == [3, 5]
    for weights in ([1, -1], [1.0, -1.0]):
        for output in (None, "float64", "int8"):
            steps = ndimage.convolve1d(times, weights, 0, output, "constant", EPOCH + 16)
            assert kind.to_numpy(steps).tolist() == [3, 5, 7]
    steps = signal.convolve2d(times[None], [[1, -1]], fillvalue=EPOCH + 16)
    assert kind.to_numpy(steps).tolist() == [[-15, 3, 5, 7]]


@on_every_kind
@pytest.mark.parametrize("algorithm", ["auto", "direct", "fft"])
@pytest.mark.parametrize("name", ["convolve", "correlate", "convolve2d", "correlate2d"])
def test_random_sums_wrap_as_scipys_do(kind: Kind, name: str, algorithm: Any) -> None:
    for seed in range(48):
        random = np.random.default_rng(seed)
        mode, dtype = MODES[seed % 3], DTYPES[seed % 8]
        rank = 2 if name.endswith("2d") else random.integers(1, 4)
        shapes = random.integers(1, [0, 200, 16, 7][rank], (2, rank))
        shapes = np.sort(shapes, axis=0)[::-1] if mode == "valid" else shapes
        x, w = (random_integers(random, shape, dtype) for shape in shapes)
        settings: dict[str, Any] = {}
        if name.endswith("2d"):
            settings["boundary"] = random.choice(["fill", "fill", "wrap", "symm"])
            settings["fillvalue"] = int(random_integers(random, (), dtype)) * (seed % 5 > 0)
        expected = getattr(scipy.signal, name)(x, w, mode, **settings or {"method": "direct"})
        with olaconv.options(algorithm=algorithm):
            actual = getattr(signal, name)(kind.array(x), kind.array(w), mode, **settings)
        assert_matches(kind.to_numpy(actual), expected, seed)


@on_every_kind
@pytest.mark.parametrize("algorithm", ["auto", "fft"])
def test_random_ndimage_sums_are_exact(kind: Kind, algorithm: Any) -> None:
    for seed in range(80):
        random = np.random.default_rng(seed)
        mode, dtype = list(NUMPY_PADS)[seed % 5], DTYPES[seed % 8]
        x = random_integers(random, 150, dtype)
        w = random_integers(random, random.integers(1, 120), random.choice(DTYPES))
        cval = int(random_integers(random, (), random.choice(DTYPES)))
        sums = by_python_integers(x, w, mode, cval)
        with olaconv.options(algorithm=algorithm):
            whole, rounded = (
                ndimage.correlate(kind.array(x), kind.array(w), output, mode, cval)
                for output in (None, "float64")
            )
        assert_matches(kind.to_numpy(whole), (sums % 2**64).astype("uint64").astype(dtype), seed)
        assert_matches(kind.to_numpy(rounded), sums.astype("float64"), seed)


@on_every_kind
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("taps", [1, 2, 127, 128])
def test_the_limits_of_a_type(kind: Kind, dtype: str, taps: int) -> None:
    limits = np.iinfo(dtype)
    for value in (limits.min, limits.max, 2**53 + 1, 2**45 - 1):
        x = np.full(300, value, dtype)
        for w in (x[:taps], np.ones(taps, dtype)):
            with olaconv.options(algorithm="fft"):
                actual = signal.convolve(kind.array(x), kind.array(w))
            assert_matches(kind.to_numpy(actual), np.convolve(x, w), value)


@on_every_kind
def test_operands_with_nothing_to_sum(kind: Kind) -> None:
    largest = np.full((1, 1), 2**64 - 1, "uint64")
    assert kind.to_numpy(signal.convolve(kind.array(largest), kind.array(largest))) == 1
    empty, w = kind.array(np.ones((0, 1), "uint64")), kind.array(np.ones((2, 1), "uint64"))
    assert kind.to_numpy(signal.convolve2d(empty, w, fillvalue=2**64 - 3)).tolist() == [[2**64 - 6]]


@on_every_kind
def test_a_long_autocorrelation_keeps_the_fft(kind: Kind) -> None:
    olaconv.cache_clear()
    a = np.random.default_rng(0).integers(-30_000, 30_001, 480_000)
    actual = kind.to_numpy(signal.correlate(kind.array(a), kind.array(a)))
    assert planned_algorithms() == {"fft"}
    for lag in [0, *range(1, len(a), 9973), len(a) - 1]:
        assert actual[len(a) - 1 + lag] == a[lag:] @ a[: len(a) - lag]
    np.testing.assert_array_equal(actual, actual[::-1])


@on_every_kind
@pytest.mark.parametrize("bits", [20, 62])
def test_large_images_keep_the_fft(kind: Kind, bits: int) -> None:
    olaconv.cache_clear()
    random = np.random.default_rng(bits)
    x, w = (random.integers(-(2**bits), 2**bits, (size, size)) for size in (400, 101))
    data, weights = kind.array(x), kind.array(w)
    results = [signal.correlate2d(data, weights, "same"), ndimage.correlate(data, weights)]
    ndimage.correlate(data, weights, "float64")
    assert planned_algorithms() == {"fft"}
    for y in map(kind.to_numpy, results):
        for row, column in random.integers(0, 300, (20, 2)):
            assert y[row + 50, column + 50] == (x[row:, column:][:101, :101] * w).sum()


@on_every_kind
def test_unsigned_gradients_wrap_round_as_signed_ones(kind: Kind) -> None:
    image = np.random.default_rng(0).integers(0, 10, (6, 7))
    slopes = ndimage.correlate1d(kind.array(image.astype("uint64")), [-1.0, 0.0, 1.0], 0)
    actual = ndimage.correlate1d(slopes, [1.0, 2.0, 1.0], 1)
    assert_matches(kind.to_numpy(actual), scipy.ndimage.sobel(image, 0).astype("uint64"))
