from typing import Any

import numpy as np
import pytest
import scipy.signal
from support import Kind, assert_matches, on_every_kind, random_array

from olaconv import signal

MODES = ["constant", "edge", "symmetric", "reflect", "wrap"]
MODES += ["smooth", "line", "antisymmetric", "antireflect"]
PADTYPES = [*MODES, "mean", "median", "minimum", "maximum"]
DTYPES = ["float32", "float64", "complex64", "complex128", "int16", "int64", "uint8"]


def random_signal(random: np.random.Generator, dtypes: list[str]) -> tuple[Any, int]:
    shape = random.integers(1, 5, random.integers(1, 4))
    axis = int(random.integers(-len(shape), len(shape)))
    shape[axis] = random.integers(2, 60)
    return random_array(random, shape, random.choice(dtypes)), axis


@on_every_kind
def test_random_upfirdn_matches_scipy(kind: Kind) -> None:
    for seed in range(120):
        random = np.random.default_rng(seed)
        x, axis = random_signal(random, DTYPES)
        h = random_array(random, random.integers(1, 40), random.choice(DTYPES))
        settings = (*random.integers(1, 8, 2).tolist(), axis, MODES[seed % 9], seed % 2)
        actual = signal.upfirdn(kind.array(h) if seed % 4 else h, kind.array(x), *settings)
        assert_matches(kind.to_numpy(actual), scipy.signal.upfirdn(h, x, *settings), seed)


@on_every_kind
def test_random_resample_poly_matches_scipy(kind: Kind) -> None:
    for seed in range(130):
        random = np.random.default_rng(seed)
        padtype = PADTYPES[seed % 13]
        x, axis = random_signal(random, DTYPES if padtype in MODES else ["float32", "int16"])
        taps = random.standard_normal(random.integers(1, 30))
        window = [("kaiser", 5.0), ("kaiser", 8), "hann", taps, taps.tolist()][seed % 5]
        rates, cval = random.integers(1, 8, 2).tolist(), 1.5 if padtype == "constant" else None
        expected = scipy.signal.resample_poly(x, *rates, axis, window, padtype, cval)
        window = kind.array(taps) if window is taps else window
        actual = signal.resample_poly(kind.array(x), *rates, axis, window, padtype, cval)
        precision = "float32" if x.dtype == "float32" else None
        assert_matches(kind.to_numpy(actual), expected, seed, precision)


@on_every_kind
def test_integers_are_resampled_to_floats(kind: Kind) -> None:
    x = kind.array(np.array([0, 1000, -2000, 30000, 30000, 500], "int16"))
    y = kind.to_numpy(signal.resample_poly(x, 3, 2))
    assert (y.dtype, y.shape) == ("float64", (9,))
    np.testing.assert_allclose(y[:3], [0, 2454.6, -2045.3], atol=0.05)


@on_every_kind
@pytest.mark.parametrize(("up", "down"), [(160, 147), (1, 16), (8, 1)])
def test_long_interleaved_stereo(kind: Kind, up: int, down: int) -> None:
    x = random_array(np.random.default_rng(0), (20_000, 2), "float32")
    actual = signal.resample_poly(kind.array(x), up, down)
    assert_matches(kind.to_numpy(actual), scipy.signal.resample_poly(x, up, down))


def test_empty_signals() -> None:
    for shape in (0,), (3, 0), (0, 3):
        x = np.ones(shape)
        assert_matches(signal.upfirdn([1, 2, 3], x, 2), scipy.signal.upfirdn([1, 2, 3], x, 2))
        assert signal.resample_poly(x, 3, 1, -1).shape == (*shape[:-1], 3 * shape[-1])


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_correlation_lags_match_scipy(mode: Any) -> None:
    for first, second in np.ndindex(7, 7):
        lengths = first + 1, second + 1
        expected = scipy.signal.correlation_lags(*lengths, mode)
        assert_matches(signal.correlation_lags(*lengths, mode), expected, lengths)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"up": 0}, "must be >= 1"),
        ({"down": 1.5}, "must be integers"),
        ({"padtype": "zeros"}, "padtype must be one of"),
        ({"padtype": "mean", "cval": 1}, "cval has no effect"),
        ({"window": np.ones((2, 2))}, "window must be 1-D"),
        ({"axis": 1}, "out of range"),
    ],
)
def test_bad_arguments_name_their_cause(settings: dict[str, Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        signal.resample_poly(np.ones(9), **{"up": 3, "down": 2} | settings)


@on_every_kind
def test_an_empty_signal_still_has_its_fill(kind: Kind) -> None:
    arguments = np.arange(1.0, 10), np.empty((2, 0)), 2, 3, -1, "constant", 5
    actual = signal.upfirdn(arguments[0], kind.array(arguments[1]), *arguments[2:])
    assert_matches(kind.to_numpy(actual), scipy.signal.upfirdn(*arguments))
