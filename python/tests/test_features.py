"""Narrow samples with SciPy's float64 sums, factors, upsampling and missing data."""

import pickle
import tracemalloc
from typing import Any

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from support import Kind, assert_matches, on_every_kind

import olaconv
from olaconv import ndimage

on_each_algorithm = pytest.mark.parametrize("algorithm", ["auto", "direct", "fft"])


def laplacian_of_gaussian(side: int) -> Any:
    squares = np.add.outer(*2 * [(np.arange(side) - side // 2) ** 2.0]) / (side / 4) ** 2
    taps = (squares - 1) * np.exp(-squares)
    return taps - taps.mean()


@on_each_algorithm
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("side", [5, 31])
def test_a_pedestal_costs_no_accuracy(algorithm: Any, dtype: str, side: int) -> None:
    pressures = (101325 + np.random.default_rng(1).uniform(-1, 1, (90, 130))).astype(dtype)
    for taps in laplacian_of_gaussian(side), np.full((side, side), side**-2.0):
        expected = scipy.ndimage.convolve(pressures, taps)
        with olaconv.options(algorithm=algorithm):
            actual = ndimage.convolve(pressures, taps)
        assert actual.dtype == dtype
        np.testing.assert_allclose(actual, expected, rtol=2.0**-23, atol=1e-7)


@on_each_algorithm
@pytest.mark.parametrize("side", [3, 5, 7, 21])
@pytest.mark.parametrize(
    ("dtype", "white"),
    [("float32", 1), ("uint8", 255), ("uint16", 65535), ("int16", -32768), ("int32", 10**6)],
)
def test_a_flat_image_stays_flat(algorithm: Any, side: int, dtype: str, white: int) -> None:
    bell = np.exp(-np.abs(laplacian_of_gaussian(side)))
    for shape in (8, 8), (70, 90):
        image = np.full(shape, white, dtype)
        for taps in np.full((side, side), side**-2.0), bell / bell.sum():
            with olaconv.options(algorithm=algorithm):
                assert_matches(ndimage.convolve(image, taps) == image, np.ones(shape, bool))


@on_every_kind
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize("output", [None, "uint8", "int16", "float32", "float64"])
def test_integers_are_cast_as_in_scipy(kind: Kind, dtype: str, output: Any) -> None:
    random = np.random.default_rng(2)
    image = random.integers(0, 127, (40, 50, 3), dtype)
    for taps in random.uniform(-1, 2, (3, 5, 1)), random.integers(-2, 3, (3, 5, 1)) * 1.0:
        for cval in 0, -300.25:
            wide = scipy.ndimage.correlate(image, taps, "float64", "constant", cval)
            expected = wide.astype("int64") if "int" in (output or dtype) else wide
            actual = ndimage.correlate(
                kind.array(image), kind.array(taps), output, "constant", cval
            )
            assert_matches(kind.to_numpy(actual), expected.astype(output or dtype))


@on_every_kind
@pytest.mark.parametrize("side", [3, 15])
def test_a_photograph_differs_only_within_rounding_error(kind: Kind, side: int) -> None:
    """A GPU sums it in float32, unless asked not to."""
    random = np.random.default_rng(2)
    image, taps = random.integers(0, 255, (500, 400, 3), "uint8"), random.random((side, side, 1))
    taps /= taps.sum()
    wide = scipy.ndimage.correlate(image, taps, "float64")
    actual = kind.to_numpy(ndimage.correlate(kind.array(image), kind.array(taps)))
    error = 2.0**-17 * wide.clip(64) if kind.device == "cuda" else 0
    assert ((actual == np.floor(wide)) | (actual == np.floor(wide + error))).all()
    with olaconv.options(precision="strict"):
        actual = kind.to_numpy(ndimage.correlate(kind.array(image), kind.array(taps)))
    assert_matches(actual, wide.astype("uint8"))


@on_each_algorithm
def test_zero_weights_hide_nan_from_float64_sums(algorithm: Any) -> None:
    image = np.random.default_rng(3).uniform(0, 200, (60, 70)).astype("float32")
    image[::9, ::7], image[30, 30] = np.nan, np.inf
    cross = np.array([[0, 0.2, 0], [0.2, 0.2, 0.2], [0, 0.2, 0]])
    with olaconv.options(algorithm=algorithm):
        assert_matches(ndimage.convolve(image, cross), scipy.ndimage.convolve(image, cross))


def test_fast_precision_sums_float32_in_float32() -> None:
    image, taps = np.array([[2**24, 1, -(2**24)]], "float32"), np.array([[1, 1, 1 + 2.0**-30]])
    assert ndimage.correlate(image, taps)[0, 1] == 1 - 2.0**-6
    with olaconv.options(precision="fast", backend="cpu"):
        assert ndimage.correlate(image, taps)[0, 1] in (0, 1)


def test_a_stack_gets_no_wide_copy() -> None:
    stack = np.ones((16, 256, 256), "uint16")
    olaconv.cache_clear()
    tracemalloc.start()
    with olaconv.options(backend="cpu"):
        ndimage.convolve(stack, np.random.default_rng(4).random((3, 3, 3)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + olaconv.cache_info().bytes < 2 * stack.nbytes


def test_separable_weights_are_noticed_on_each_call() -> None:
    random = np.random.default_rng(5)
    image = random.random((100, 120))
    separable = np.outer(random.random(9), random.random(11))
    olaconv.cache_clear()
    for taps, plans in (separable, 1), (2 * separable, 1), (separable + np.eye(9, 11), 2):
        assert_matches(ndimage.convolve(image, taps), scipy.ndimage.convolve(image, taps))
        assert olaconv.cache_info().entries == plans


@on_every_kind
def test_a_plan_on_integers(kind: Kind) -> None:
    x, w = kind.array(np.array([1, 3, 250, 250, 0, 8], "uint8")), [1.5, -0.25]

    def result(**settings: Any) -> Any:
        plan = olaconv.Plan(x, kind.array(w), operation="correlate", mode="valid", **settings)
        return kind.to_numpy(plan(x))

    assert_matches(result(), np.array([1, 0, 255, 255, 0], "uint8"))
    assert_matches(result(rounding="truncate"), np.array([0, 198, 56, 119, 254], "uint8"))
    assert_matches(result(output_dtype="float64"), np.array([0.75, -58, 312.5, 375, -2]))
    with pytest.raises(ValueError, match="narrower"):
        result(output_dtype="float64", sum_dtype="float32")


@on_every_kind
def test_a_plan_sums_in_float64(kind: Kind) -> None:
    x = kind.array(np.array([101325, 101326, 101325.5], "float32"))
    w, bias = kind.array([0.1, -0.2, 0.1]), kind.array([1.0])
    plan = olaconv.Plan(x, w, operation="convolve", mode="valid", sum_dtype="float64", bias=bias)
    assert_matches(kind.to_numpy(plan(x)), np.array([0.85], "float32"))


@on_every_kind
def test_a_plan_takes_factors(kind: Kind) -> None:
    random = np.random.default_rng(6)
    image, down, across = random.random((30, 40)), random.random(5), random.random(7)
    x, factors = kind.array(image), [kind.array(down), kind.array(across)]
    plan = olaconv.Plan(
        x, factors, operation="convolve", mode="same", fill=2, separable=True, effort="measure"
    )
    expected = scipy.ndimage.convolve(image, np.outer(down, across), mode="constant", cval=2)
    assert_matches(kind.to_numpy(plan(x)), expected)
    plan.update([2 * factors[0], factors[1]])
    assert_matches(kind.to_numpy(pickle.loads(pickle.dumps(plan))(x)), 2 * expected)
    with pytest.raises(ValueError, match=r"the plan is for \(5, 7\)"):
        plan.update(factors[::-1])


@on_every_kind
@on_each_algorithm
@pytest.mark.parametrize(("up", "down"), [(160, 147), (8, 1), (3, 6)])
def test_a_plan_resamples(kind: Kind, algorithm: Any, up: int, down: int) -> None:
    random = np.random.default_rng(7)
    signal, taps = random.standard_normal((2, 3000)), random.standard_normal(20 * up + 1)
    x, w = kind.array(signal), kind.array(taps)
    plan = olaconv.Plan(
        x, w, operation="convolve", mode="full", upsampling=up, stride=down, algorithm=algorithm
    )
    assert_matches(kind.to_numpy(plan(x)), scipy.signal.upfirdn(taps, signal, up, down))


@on_every_kind
def test_a_plan_leaves_out_missing_samples(kind: Kind) -> None:
    x, w = kind.array([4, 8, np.nan, np.nan, np.nan, 99, 1]), kind.array([1.0, 2, 1])
    plan = olaconv.Plan(x, w, operation="convolve", mode="same", fill=np.nan, missing=99)
    assert_matches(kind.to_numpy(plan(x)), np.array([16 / 3, 20 / 3, 8, np.nan, np.nan, 1, 1]))
