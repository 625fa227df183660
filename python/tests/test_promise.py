"""Calls that a bare FFT gets wrong. docs/accuracy.md states the promise."""

import numpy as np
import pytest
import scipy.ndimage
from support import need_gpu

import olaconv
from olaconv import Plan, ndimage, signal

RADIUS = np.hypot(*np.ogrid[-15:16, -15:16])
DISC, BELL = RADIUS <= 15, np.exp(-(RADIUS**2) / 32)
TAU = {"float32": 2.0**-13, "float64": 2.0**-40}

in_both_precisions = pytest.mark.parametrize("dtype", TAU)


@pytest.fixture(autouse=True, params=["cpu", "cuda"])
def _on_an_fft(request):
    if request.param == "cuda":
        need_gpu()
    with olaconv.options(backend=request.param, algorithm="fft"):
        yield


@in_both_precisions
def test_dilation_and_erosion_count_exactly(dtype):
    mask = np.zeros((1000, 1000), dtype)
    mask[100::400, 100::400] = 1
    grown = ndimage.convolve(mask, DISC.astype(dtype))
    assert np.count_nonzero(grown) == 9 * DISC.sum()
    shrunk = ndimage.convolve(grown, DISC.astype(dtype)) == DISC.sum()
    assert np.array_equal(shrunk, mask)


@in_both_precisions
@pytest.mark.parametrize("weights", [BELL, DISC, BELL * (1 - RADIUS**2 / 32)])
@pytest.mark.parametrize("picture", ["astronaut", "camera", "hubble_deep_field"])
def test_pictures(picture, weights, dtype):
    image = np.atleast_3d(getattr(pytest.importorskip("skimage.data"), picture)())[-256:, -256:, 0]
    x, w = (image / 255).astype(dtype), weights.astype(dtype)
    exact = scipy.ndimage.convolve(x.astype("float64"), w.astype("float64"))
    magnitudes = scipy.ndimage.convolve(x.astype("float64"), abs(w).astype("float64"))
    assert (abs(ndimage.convolve(x, w) - exact) <= TAU[dtype] * magnitudes).all()


@pytest.mark.parametrize("scale", [None, 2e5])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_decaying_reverb_in_double_precision(dtype, scale):
    random = np.random.default_rng(0)
    x, w = random.standard_normal(30000), random.standard_normal(20000) * np.logspace(0, -6, 20000)
    if scale:
        x, w = np.round(x * scale), np.round(w * scale * 30)
    if dtype == "complex128":
        x, w = x * (1 - 2j), w * (1 + 1j)
    y, (x, w) = signal.convolve(x, w), (np.pad(x, len(w) - 1), w[::-1])
    for i in range(0, len(y), 97):
        terms = x[i : i + len(w)].astype(np.clongdouble) * w
        magnitude = abs(terms).sum()
        is_exact = scale and magnitude < 2**50
        assert abs(y[i] - terms.sum()) <= (0 if is_exact else TAU["float64"] * magnitude)


def test_a_quiet_stretch_of_the_filters_own_tone():
    x = (-1.0) ** np.arange(20000) * 1.521513116034587
    x[10404:12555] *= np.exp(-np.linspace(0, 0.5, 2151) - 4.710005241465246)
    x, w = x.astype("float32"), ((-1.0) ** np.arange(1151) * 1.2345).astype("float32")
    y = Plan(x, w, operation="convolve", mode="valid", threads=1)(x)
    exact = np.convolve(x.astype("float64"), w.astype("float64"), "valid")
    assert (abs(y - exact) <= TAU["float32"] * abs(exact)).all()


def test_a_fill_value_stays_under_the_filter():
    x = np.full((300, 300), 100, "float32")
    x[140:160, 140:160] = 1e20
    y = ndimage.convolve(x, np.full((31, 31), 1 / 961, "float32"), mode="constant", cval=1e20)
    y[125:175, 125:175] = 100
    assert np.allclose(y[15:-15, 15:-15], 100, rtol=1e-5)


def test_a_causal_filter_does_not_see_the_future():
    x, w = np.random.default_rng(0).standard_normal((2, 4096)).astype("float32")
    before = signal.convolve(x, w)[:4000]
    x[4000] = 1e9
    assert np.allclose(signal.convolve(x, w)[:4000], before, atol=1e-3)


def test_even_fftconvolve_keeps_slices_apart():
    x = np.ones((20000, 4))
    x[:, 0] = 1e9 * np.random.default_rng(0).random(20000)
    w = np.full((501, 1), 1 / 501)
    y = signal.fftconvolve(x.astype("float32"), w.astype("float32"), "same", axes=0)
    assert np.allclose(y[250:-250, 1:], 1, rtol=1e-4)


def test_a_plan_survives_overflow_and_contains_a_nan():
    x = np.full(5000, 1e37, "float32")
    x[1000] = np.nan
    y = Plan(x, np.full(501, 1 / 501, "float32"), operation="convolve", mode="valid")(x)
    assert np.array_equal(np.flatnonzero(np.isnan(y)), np.arange(500, 1001))
    assert np.allclose(y[~np.isnan(y)], 1e37, rtol=1e-5)
