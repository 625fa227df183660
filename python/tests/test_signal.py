from typing import Any

import numpy as np
import pytest
import scipy.signal
from support import Kind, assert_matches, on_every_kind, random_array

import olaconv
from olaconv import signal

MODES: list[Any] = ["full", "same", "valid"]
DTYPES = ["float32", "float64", "complex64", "complex128", "int16", "int64", "uint8"]


def random_shapes(random: np.random.Generator, rank: Any, mode: str) -> Any:
    shapes = random.integers(1, 8, (2, rank))
    return random.permutation(np.sort(shapes, axis=0)) if mode == "valid" else shapes


@on_every_kind
@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_random_problems_match_scipy(kind: Kind, name: str) -> None:
    for seed in range(120):
        random = np.random.default_rng(seed)
        mode, method = MODES[seed % 3], ["auto", "direct", "fft"][seed // 3 % 3]
        shapes = random_shapes(random, random.integers(1, 4), mode)
        x, w = (random_array(random, shape, random.choice(DTYPES)) for shape in shapes)
        dtype = np.result_type(x, w)
        expected = getattr(scipy.signal, name)(x.astype(dtype), w.astype(dtype), mode, "direct")
        actual = getattr(signal, name)(kind.array(x), kind.array(w), mode, method)
        assert_matches(kind.to_numpy(actual), expected, seed)


@on_every_kind
@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
def test_random_boundaries_match_scipy(kind: Kind, name: str) -> None:
    for seed in range(120):
        random = np.random.default_rng(seed)
        mode, boundary = MODES[seed % 3], ["fill", "wrap", "symm"][seed // 3 % 3]
        shapes = random_shapes(random, 2, mode)
        x, w = (random_array(random, shape, random.choice(DTYPES)) for shape in shapes)
        fill = random.choice([0, 2.5])
        expected = getattr(scipy.signal, name)(x, w, mode, boundary, fill)
        if name == "correlate2d" and mode == "valid" and w.size > x.size:
            expected = scipy.signal.correlate(x.astype(expected.dtype), w, mode, "direct")
        actual = getattr(signal, name)(kind.array(x), kind.array(w), mode, boundary, fill)
        assert_matches(kind.to_numpy(actual), expected, seed)


@on_every_kind
def test_random_axes_broadcast_as_in_scipy(kind: Kind) -> None:
    for seed in range(200):
        random = np.random.default_rng(seed)
        rank, mode = random.integers(1, 7), MODES[seed % 3]
        axes = random.permutation(rank)[: random.integers(1, 4)].tolist()
        shapes = random_shapes(random, rank, mode) // 2 + 1
        for axis in set(range(rank)) - set(axes):
            shapes[:, axis] = np.where(random.random(2) < 0.6, shapes[0, axis], 1)
        x, w = (random_array(random, shape, random.choice(DTYPES)) for shape in shapes)
        expected = scipy.signal.fftconvolve(x, w, mode, axes)
        actual = signal.fftconvolve(kind.array(x), kind.array(w), mode, axes)
        is_single = {x.dtype.name, w.dtype.name} & {"float32", "complex64"}
        assert_matches(kind.to_numpy(actual), expected, seed, "float32" if is_single else None)


def test_views_and_foreign_storage() -> None:
    random = np.random.default_rng(0)
    x, w = random_array(random, (9, 12), "complex128"), random_array(random, (4, 3))
    records = np.zeros(x.shape, [("value", "c16"), ("tag", "f8")])
    records["value"] = x
    unaligned = np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    read_only = x.copy()
    read_only.flags.writeable = False
    broadcast = np.broadcast_to(x[0], x.shape)
    views = [x.T, x[::-1, ::-2], broadcast, x.astype(">c16"), records["value"], x.tolist()]
    for view in [*views, unaligned, read_only]:
        for taps in [w, w.T, w[::-1, ::-1], w.astype(">f8"), w.tolist()]:
            assert_matches(signal.correlate(view, taps), scipy.signal.correlate(view, taps))


@on_every_kind
@pytest.mark.parametrize("bits", [8, 20, 23, 24])
@pytest.mark.parametrize("algorithm", ["auto", "fft"])
def test_integers_are_exact(kind: Kind, bits: int, algorithm: Any) -> None:
    random = np.random.default_rng(bits)
    x, w = random.integers(0, 2**bits, 3000), random.integers(0, 2 ** (bits - 4), 500)
    with olaconv.options(algorithm=algorithm):
        actual = signal.convolve(kind.array(x), kind.array(w))
    assert_matches(kind.to_numpy(actual), np.convolve(x, w))


@on_every_kind
def test_small_integers_wrap_and_booleans_saturate(kind: Kind) -> None:
    x, w = np.full(2, 200, "uint8"), np.ones(2, "uint8")
    assert kind.to_numpy(signal.convolve(kind.array(x), kind.array(w))).tolist() == [200, 144, 200]
    flags = np.arange(900) % 700 < 300
    actual = signal.convolve(kind.array(flags), kind.array(flags[:256]))
    assert_matches(kind.to_numpy(actual), np.convolve(flags, flags[:256]))


@on_every_kind
def test_a_nan_stays_in_place_unless_an_fft_is_asked_for(kind: Kind) -> None:
    random = np.random.default_rng(0)
    x, w = random_array(random, (60, 70)), random_array(random, (9, 11))
    x[20, 30], x[50, 3] = np.nan, np.inf
    expected = scipy.signal.convolve2d(x, w)
    with olaconv.options(algorithm="fft"):
        for function in (signal.convolve, signal.convolve2d):
            assert_matches(kind.to_numpy(function(kind.array(x), kind.array(w))), expected)
        rows = kind.to_numpy(signal.fftconvolve(kind.array(x), kind.array(w[:1]), axes=1))
    assert np.flatnonzero(~np.isfinite(rows).all(axis=1)).tolist() == [20, 50]


@pytest.mark.parametrize("mode", ["full", "same"])
def test_empty_arrays(mode: Any) -> None:
    empty, ones = np.ones((0, 3)), np.ones((2, 2))
    for x, w in [(empty, ones), (ones, empty)]:
        assert_matches(signal.fftconvolve(x, w, mode), scipy.signal.fftconvolve(x, w, mode))
        expected = scipy.signal.convolve2d(x, w, mode, fillvalue=3)
        assert_matches(signal.convolve2d(x, w, mode, fillvalue=3), expected)
    with pytest.raises(ValueError, match="in1 cannot be empty"):
        signal.convolve([], [1.0], mode)


@on_every_kind
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_operands_with_four_axes(kind: Kind, mode: Any) -> None:
    for seed, dtype in enumerate(["float32", "complex128", "int32"]):
        random = np.random.default_rng(seed)
        operands = [random_array(random, shape, dtype) for shape in [(3, 5, 4, 3), (2, 3, 2, 3)]]
        for x, w in operands, operands[::-1]:
            for name in "convolve", "correlate":
                expected = getattr(scipy.signal, name)(x, w, mode, "direct")
                actual = getattr(signal, name)(kind.array(x), kind.array(w), mode)
                assert_matches(kind.to_numpy(actual), expected, (dtype, name))
    x, w = (random_array(random, (2, *shape)) for shape in [(3, 5, 4, 3), (2, 3, 2, 3)])
    actual = signal.fftconvolve(kind.array(x), kind.array(w), mode, (1, 2, 3, 4))
    assert_matches(kind.to_numpy(actual), scipy.signal.fftconvolve(x, w, mode, (1, 2, 3, 4)))


def test_what_cannot_be_done_is_named() -> None:
    for dtype in ("object", "longdouble"):
        with pytest.raises(NotImplementedError, match=dtype):
            signal.convolve(np.ones(3, dtype), [1, 2])
