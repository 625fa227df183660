"""The filters that `ndimage` designs itself, and filters over many axes."""

import tracemalloc
from typing import Any

import numpy as np
import pytest
import scipy.ndimage
from support import Kind, assert_matches, on_every_kind, planned_algorithms, random_array

import olaconv
from olaconv import ndimage

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
FLOATS = ["float32", "float64", "complex64", "complex128"]
NAMES = [name for name in ndimage.__all__ if not name.startswith(("convolve", "correlate"))]


def random_settings(random: np.random.Generator, name: str, rank: int) -> dict[str, Any]:
    axes = random.permutation(rank)[: random.integers(1, rank + 1)].tolist()
    is_line, has_axis = name.endswith("1d"), name in ("sobel", "prewitt")

    def for_axes(draw: Any) -> Any:
        count = rank if has_axis else len(axes)
        return draw() if is_line or random.integers(2) else [draw() for _ in range(count)]

    settings = {
        "mode": for_axes(lambda: str(random.choice(MODES))),
        "cval": float(random.choice([0, 2.5])),
    }
    settings |= {"axis": axes[0]} if is_line or has_axis else {"axes": axes}
    if name.startswith("gaussian"):
        settings["sigma"] = for_axes(lambda: random.uniform(0.5, 2))
        settings["truncate"] = random.uniform(1, 4)
    if name.endswith("magnitude") and isinstance(settings["sigma"], list):
        settings["sigma"] = random.uniform(0.5, 2, rank)
    if name.startswith("gaussian_filter"):
        settings["order"] = for_axes(lambda: int(random.integers(4)))
    if name.startswith("uniform"):
        settings["size"] = for_axes(lambda: int(random.integers(3, 9)))
        settings["origin"] = for_axes(lambda: int(random.integers(-1, 2)))
    return settings


@on_every_kind
@pytest.mark.parametrize("name", NAMES)
def test_random_filters_match_scipy(kind: Kind, name: str) -> None:
    for seed in range(40):
        random = np.random.default_rng(seed)
        rank = int(random.integers(1, 6))
        dtype = FLOATS[seed % (2 if "magnitude" in name else 4)]
        x = random_array(random, random.integers(1, 7, rank), dtype)
        settings = random_settings(random, name, rank)
        expected = getattr(scipy.ndimage, name)(x, **settings)
        actual = getattr(ndimage, name)(kind.array(x), **settings)
        assert_matches(kind.to_numpy(actual), expected, (seed, settings))


@on_every_kind
@pytest.mark.parametrize("name", ["sobel", "prewitt", "laplace"])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "int64"])
def test_whole_filters_wrap_round_as_scipys_do(kind: Kind, name: str, dtype: str) -> None:
    for seed in range(8):
        random = np.random.default_rng(seed)
        x = random.integers(0, 200, random.integers(3, 9, 1 + seed % 4), dtype)
        settings = random_settings(random, name, x.ndim) | {"cval": 3 * (seed % 2)}
        expected = getattr(scipy.ndimage, name)(x.astype("int64"), **settings).astype(dtype)
        actual = getattr(ndimage, name)(kind.array(x), **settings)
        assert_matches(kind.to_numpy(actual), expected, (seed, settings))


@on_every_kind
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_blur_of_integers_truncates_only_once(kind: Kind, dtype: str) -> None:
    image = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (270, 290, 3), dtype)
    sums = scipy.ndimage.gaussian_filter(image, 2, output="float64", axes=(0, 1))
    actual = kind.to_numpy(ndimage.gaussian_filter(kind.array(image), 2, axes=(0, 1)))
    error = 1e-9 if kind.device == "cpu" else 2.0**-17 * sums
    assert actual.dtype == dtype
    assert ((np.floor(sums - error) <= actual) & (actual <= np.floor(sums + error))).all()


@on_every_kind
@pytest.mark.parametrize("precision", ["default", "fast"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_flat_areas_keep_their_level(kind: Kind, precision: Any, dtype: str) -> None:
    white = np.iinfo(dtype).max
    levels = np.append(np.random.default_rng(0).integers(0, white, 22), [white, 1]).astype(dtype)
    image, centres = kind.array(np.kron(levels.reshape(4, 6), np.ones((100, 100), dtype))), 50
    with olaconv.options(precision=precision):
        blurred = [ndimage.gaussian_filter(image, sigma) for sigma in (1, 3, 10)]
        blurred += [ndimage.uniform_filter(image, size) for size in (3, 7, 61)]
        blurred += [
            ndimage.convolve(image, kind.array(disc / disc.sum()))
            for disc in (np.hypot(*np.ogrid[-r : r + 1, -r : r + 1]) <= r for r in (2, 7, 20))
        ]
    for index, result in enumerate(blurred):
        assert_matches(kind.to_numpy(result)[centres::100, centres::100].ravel(), levels, index)


@on_every_kind
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(9, 8), (900, 1000)])
def test_a_flat_area_has_no_edges(kind: Kind, dtype: str, shape: Any) -> None:
    for level in 0.1, 0.3, 1 / 3:
        flat = kind.array(np.full(shape, level, dtype))
        edges = [each(flat, axis) for each in (ndimage.sobel, ndimage.prewitt) for axis in (0, 1)]
        assert not any(kind.to_numpy(each).any() for each in [*edges, ndimage.laplace(flat)])


@on_every_kind
def test_a_large_filter_on_integers_may_take_an_fft(kind: Kind) -> None:
    random = np.random.default_rng(0)
    image, taps = random.integers(0, 65535, (300, 400), "uint16"), random.random((91, 91))
    taps /= taps.sum()
    olaconv.cache_clear()
    actual = ndimage.correlate(kind.array(image), kind.array(taps))
    assert planned_algorithms() == {"fft"}
    assert_matches(kind.to_numpy(actual), scipy.ndimage.correlate(image, taps))


@pytest.mark.parametrize("sigma", [1, 8])
def test_a_pedestal_costs_a_named_filter_no_accuracy(sigma: float) -> None:
    pressures = (101325 + np.random.default_rng(1).uniform(-1, 1, (90, 130))).astype("float32")
    expected = scipy.ndimage.gaussian_filter(pressures, sigma, (1, 0), "float64")
    actual = ndimage.gaussian_filter(pressures, sigma, (1, 0))
    np.testing.assert_allclose(actual, expected, rtol=2.0**-23, atol=1e-9)
    assert ndimage.gaussian_filter(np.ones((50, 60), "float32"), sigma).max() == 1


@on_every_kind
@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_weights_with_four_or_five_axes(kind: Kind, name: str) -> None:
    for seed in range(15):
        random = np.random.default_rng(seed)
        rank, dtype = 4 + seed % 2, ["float32", "complex128", "int16"][seed % 3]
        x = random_array(random, random.integers(3, 6, rank), dtype)
        w = random_array(random, random.integers(2, 4, rank), dtype)
        expected = getattr(scipy.ndimage, name)(x, w, None, MODES[seed % 5], 2)
        for weights in w, kind.array(w):
            actual = getattr(ndimage, name)(kind.array(x), weights, None, MODES[seed % 5], 2)
            assert_matches(kind.to_numpy(actual), expected, seed)


@on_every_kind
@pytest.mark.parametrize("name", NAMES)
def test_the_input_may_be_the_output(kind: Kind, name: str) -> None:
    x = random_array(np.random.default_rng(0), (9, 11))
    size = [3] if name.startswith(("gaussian", "uniform")) else []
    data = kind.array(x)
    assert getattr(ndimage, name)(data, *size, output=data) is data
    assert_matches(kind.to_numpy(data), getattr(scipy.ndimage, name)(x, *size))


@pytest.mark.parametrize("name", ["gaussian_laplace", "gaussian_gradient_magnitude"])
@pytest.mark.parametrize(("mode", "axes"), [("wrap", None), ("constant", (1,))])
def test_no_term_of_a_large_sum_is_held_whole(name: str, mode: str, axes: Any) -> None:
    x = np.random.default_rng(0).random((4099, 1024), "float32")
    tracemalloc.start()
    actual = getattr(ndimage, name)(x, 1, mode=mode, axes=axes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * x.nbytes
    assert_matches(actual, getattr(scipy.ndimage, name)(x, 1, mode=mode, axes=axes))


def test_a_tuple_may_hold_arrays() -> None:
    x, sigma = random_array(np.random.default_rng(0), (9, 11)), np.array(1.0)
    for _ in range(2):
        expected = scipy.ndimage.gaussian_filter(x, (sigma, 2))
        assert_matches(ndimage.gaussian_filter(x, (sigma, 2)), expected)
        sigma += 1


@pytest.mark.parametrize(
    ("name", "settings", "error", "message"),
    [
        ("gaussian_filter1d", {"sigma": 0}, ValueError, "sigma is 0"),
        ("gaussian_filter", {"sigma": np.inf}, ValueError, "sigma is inf"),
        ("gaussian_filter", {"sigma": None}, TypeError, "sigma is None"),
        ("gaussian_filter", {"sigma": 1, "order": 1.5}, TypeError, "order is 1.5"),
        ("gaussian_laplace", {"sigma": 1, "width": 3}, TypeError, "'width' is no keyword"),
        ("uniform_filter1d", {"size": 2.5}, TypeError, "size is 2.5"),
        ("sobel", {"axis": None}, TypeError, "axis is None"),
        ("laplace", {"mode": "constant", "cval": None}, TypeError, "cval is None"),
    ],
)
def test_a_refusal_names_its_argument(name: str, settings: Any, error: Any, message: str) -> None:
    with pytest.raises(error, match=message):
        getattr(ndimage, name)(np.ones((4, 5)), **settings)
