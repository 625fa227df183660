import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from support import Kind, assert_matches, on_every_kind, random_array

import olaconv
from olaconv import Plan


@pytest.fixture
def random() -> np.random.Generator:
    return np.random.default_rng(0)


@on_every_kind
@pytest.mark.parametrize("algorithm", ["direct", "fft"])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_modes(kind: Kind, algorithm: Any, mode: Any, random: np.random.Generator) -> None:
    x, w = random_array(random, (3, 20, 30), "complex64"), random_array(random, (4, 5), "complex64")
    data = kind.array(x)
    plan = Plan(data, w, operation="correlate", mode=mode, conjugate=True, algorithm=algorithm)
    expected = scipy.signal.correlate(x, w[None], mode, "direct")
    assert_matches(kind.to_numpy(plan(data)), expected)
    assert (plan.input_shape, plan.output_shape) == (x.shape, expected.shape)
    assert plan.algorithm == algorithm and plan.solver in plan.describe()
    assert plan.backend == kind.device


def test_pads_steps_and_boundaries() -> None:
    x, w = np.arange(1.0, 6), [1, 10]

    def result(**settings: Any) -> Any:
        return Plan(x, w, operation="convolve", **settings)(x).tolist()

    assert result(mode="causal") == [1, 12, 23, 34, 45]
    assert result(mode="causal", fill=7, stride=2) == [71, 23, 45]
    assert result(mode=[(-1, 2)], boundary="wrap", dilation=2) == [24, 35, 41, 52]
    assert result(mode="valid", bias=[-30], activation="relu") == [0, 0, 4, 15]
    assert result(mode="valid", pooling="max", pool_size=2) == [23, 45]


@on_every_kind
def test_a_layer_is_the_functions(kind: Kind, random: np.random.Generator) -> None:
    shapes = [(2, 4, 9, 9), (6, 2, 3, 3), (6,)]
    x, w, bias = (kind.array(random_array(random, shape)) for shape in shapes)
    plan = Plan(x, w, operation="correlate", mode="valid", channels=True, groups=2, bias=bias)
    expected = olaconv.nn.conv2d(x, w, bias, groups=2)
    assert_matches(kind.to_numpy(plan(x)), kind.to_numpy(expected))


@on_every_kind
def test_other_strides_and_updates(kind: Kind, random: np.random.Generator) -> None:
    x, w = random_array(random, (16, 16)), random_array(random, (3, 3))
    data, weights, wide = kind.array(x), kind.array(w), kind.array(np.zeros((16, 32)))
    plan = Plan(data, weights, operation="convolve", mode="same", bias=[1.0])
    weights *= 0  # the plan has its own copy
    for scale, bias in [(1, 1), (2, 5)]:
        for view, values in [(data, x), (data.T, x.T)]:
            expected = scipy.signal.convolve(values, scale * w, "same") + bias
            assert_matches(kind.to_numpy(plan(view)), expected)
            out = wide[:, ::2]
            assert plan(view, out=out) is out
            assert_matches(kind.to_numpy(out), expected)
        plan.update(2 * w)
        plan.update(bias=[5.0])
    assert not kind.to_numpy(wide)[:, 1::2].any()


@on_every_kind
def test_nan_settings(kind: Kind) -> None:
    x, w = np.ones(300), np.array([1.0, 0, 1])
    x[100] = np.nan
    data = kind.array(x)
    settings: dict[str, Any] = {"operation": "correlate", "mode": "same", "algorithm": "fft"}
    contained = Plan(data, w, non_finite="contain", **settings)(data)
    skipped = Plan(data, w, skip_zero_taps=True, **settings)(data)
    assert_matches(kind.to_numpy(contained), scipy.ndimage.correlate1d(x, w, mode="constant"))
    assert_matches(kind.to_numpy(skipped), scipy.ndimage.correlate(x, w, mode="constant"))


@on_every_kind
def test_pickles_and_copies(kind: Kind, random: np.random.Generator) -> None:
    x, w = kind.array(random_array(random, (40, 40))), random_array(random, (5, 5))
    plan = Plan(x, w, operation="convolve", mode="same", boundary="mirror", algorithm="fft")
    plan.update(-w)
    expected = kind.to_numpy(plan(x))
    for twin in (pickle.loads(pickle.dumps(plan)), copy.copy(plan), copy.deepcopy(plan)):
        assert twin.solver == plan.solver
        np.testing.assert_array_equal(kind.to_numpy(twin(x)), expected)
        twin.update(w)
        np.testing.assert_array_equal(kind.to_numpy(plan(x)), expected)


@on_every_kind
@pytest.mark.parametrize(("real", "result"), [("f4", "c8"), ("f8", "c16")])
def test_real_data_gets_a_complex_result(kind: Kind, real: str, result: str) -> None:
    x = kind.array(np.array([1, 2, 3], real))
    cases: list[tuple[Any, Any, Any]] = [
        ([1j, 2], {}, [1j, 2 + 2j, 4 + 3j, 6]),
        ([1, 2], {"bias": [1j]}, [1 + 1j, 4 + 1j, 7 + 1j, 6 + 1j]),
        ([1, 2], {"fill": 1j}, [1 + 2j, 4, 7, 6 + 1j]),
    ]
    for w, settings, expected in cases:
        plan = Plan(x, w, operation="convolve", mode="full", **settings)
        out = kind.array(np.zeros(4, result))
        for y in (plan(x), plan(x, out), copy.copy(plan)(x)):
            assert_matches(kind.to_numpy(y), np.array(expected, result))


@pytest.mark.parametrize(("size", "algorithm"), [(16, "direct"), (512, "fft")])
def test_strides_do_not_pile_up(size: int, algorithm: Any) -> None:
    def crop(width: int) -> Any:
        return np.ones((size, size + width), "f")[:, :size]

    w = np.ones((size // 2, size // 2))
    plan = Plan(crop(0), w, operation="convolve", mode="valid", algorithm=algorithm, backend="cpu")
    for width in range(100):
        assert_matches(plan(crop(width)), np.full(plan.output_shape, w.size, "f"))
    first, *others = plan._layouts.by_strides.values()
    assert len(others) <= 64 and sum(layout.bytes for layout in others) <= 64 << 20
    plan.update(2 * w)
    for width in (0, 1, 99):
        assert_matches(plan(crop(width)), np.full(plan.output_shape, 2 * w.size, "f"))
    assert first in plan._layouts.by_strides.values()


def test_threads_share_a_plan(random: np.random.Generator) -> None:
    images, w = random_array(random, (24, 64, 64)), random_array(random, (9, 9))
    plan = Plan(images[0], w, operation="convolve", mode="same", algorithm="fft")
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(plan, images)), list(map(plan, images)))


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"operation": "blur"}, ValueError, "'convolve' or 'correlate'"),
        ({"mode": "wide"}, ValueError, "mode is 'wide'"),
        ({"mode": [1, 1]}, ValueError, "before, after"),
        ({"boundary": "reflect"}, ValueError, "'symmetric', 'mirror'"),
        ({"boundary": "wrap", "fill": 1}, ValueError, "only OLACONV_BOUNDARY_CONSTANT has a fill"),
        ({"non_finite": True}, ValueError, "'spread' or 'contain'"),
        ({"channels": True}, ValueError, "two axes of channels"),
        ({"solver": "nonesuch"}, ValueError, "no such solver"),
        ({"threads": 0}, ValueError, "at least 1"),
        ({"thread": 1}, TypeError, "no option 'thread'"),
        ({"algorithm": "fft", "workspace_limit": 0}, NotImplementedError, "workspace"),
    ],
)
def test_bad_settings_are_named(settings: Any, error: type[Exception], message: str) -> None:
    good = {"weights": np.ones((2, 2)), "operation": "convolve", "mode": "same", "backend": "cpu"}
    with pytest.raises(error, match=message):
        Plan(np.ones((8, 8)), **good | settings)


def test_bad_calls_are_named() -> None:
    x = np.ones((8, 8))
    plan = Plan(x, np.ones((2, 2)), operation="convolve", mode="same")
    unaligned = np.zeros(x.nbytes + 1, "u1")[1:].view(x.dtype).reshape(x.shape)
    calls: list[tuple[Any, Any, type[Exception], str]] = [
        (x[1:], None, ValueError, "the plan is for"),
        (x.astype("f"), None, TypeError, "must be float64"),
        (x, x, ValueError, "output overlaps input"),
        (x, np.ones((8, 7)), ValueError, "out has the shape"),
        (x, x.astype(">f8"), TypeError, "must be float64"),
        (x, x.tolist(), TypeError, "must be an array"),
        (x, np.broadcast_to(0.0, x.shape), ValueError, "read-only"),
        (x, unaligned, ValueError, "aligned"),
    ]
    for data, out, error, message in calls:
        with pytest.raises(error, match=message):
            plan(data, out)
    with pytest.raises(ValueError, match="the plan is for"):
        plan.update(np.ones((3, 3)))
    with pytest.raises(ValueError, match="without a bias"):
        plan.update(bias=[1.0])
