"""A NaN or an infinity meets the zeros outside the other operand just where it does in SciPy."""

from typing import Any

import numpy as np
import pytest
import scipy.signal
from support import TORCH_CUDA, Kind, assert_matches, on_every_kind, random_array

import olaconv
from olaconv import signal
from olaconv._execution.cache import CachedConvolution

MODES: list[Any] = ["full", "same", "valid"]
NAN, INF = np.nan, np.inf
FUNCTIONS = [(name, rank) for name in ("convolve", "correlate") for rank in (1, 2, 3)]
FUNCTIONS += [("convolve2d", 2), ("correlate2d", 2)]


def random_operands(random: np.random.Generator, rank: int, mode: str, dtype: str) -> list[Any]:
    """Either may be much the larger. They have zeros, and up to two non-finite values each."""
    longest = random.choice([4, [0, 60, 16, 9][rank]], (2, 1))
    shapes = random.integers(1, longest, (2, rank))
    if mode == "valid":
        shapes = random.permutation(np.sort(shapes, axis=0))
    operands = [random_array(random, shape, dtype) for shape in shapes]
    for operand in operands:
        for value in [0, *random.choice([NAN, INF, -INF], random.integers(3))]:
            operand.flat[random.integers(operand.size)] = value
    return operands


@on_every_kind
def test_worked_examples(kind: Kind) -> None:
    def check(function: Any, x: Any, w: Any, expected: Any) -> None:
        assert_matches(kind.to_numpy(function(kind.array(x), kind.array(w))), np.array(expected))

    short, ones = np.array([NAN, 1, 1]), np.ones(4)
    check(signal.convolve2d, short[None], ones[None], [[NAN, NAN, NAN, NAN, 2, 1]])
    check(signal.convolve2d, ones[None], short[None], [[NAN] * 6])
    check(signal.convolve, short, ones, [NAN, NAN, NAN, NAN, 2, 1])
    check(signal.convolve, ones, short, [NAN, NAN, NAN, NAN, 2, 1])
    check(signal.convolve, [-INF, 0, 2], [INF, 1], [-INF, NAN, INF, 2])
    check(signal.convolve, [1, 2, 3], [1, INF], [1, INF, INF, INF])


@on_every_kind
@pytest.mark.parametrize("algorithm", ["auto", "fft"])
@pytest.mark.parametrize(("name", "rank"), FUNCTIONS)
def test_random_problems_match_scipy(kind: Kind, name: str, rank: int, algorithm: Any) -> None:
    for seed in range(120):
        random = np.random.default_rng(seed)
        mode, dtype = MODES[seed % 3], ["float32", "float64", "float64", "complex128"][seed % 4]
        x, w = random_operands(random, rank, mode, dtype)
        settings: dict[str, Any] = {}
        if name.endswith("2d") and seed % 5 == 0:
            settings = {"boundary": random.choice(["fill", "wrap", "symm"]), "fillvalue": 2}
        direct = {} if name.endswith("2d") else {"method": "direct"}
        expected = getattr(scipy.signal, name)(x, w, mode, **settings, **direct)
        if name == "correlate2d" and mode == "valid" and w.size > x.size:
            expected = expected.conj()
        with olaconv.options(algorithm=algorithm):
            y = getattr(signal, name)(kind.array(x), kind.array(w), mode, **settings)
        actual = kind.to_numpy(y)
        if dtype == "complex128":  # which parts of a product are NaN depends on how it is written
            actual, expected = (np.where(np.isfinite(z), z, NAN) for z in (actual, expected))
        assert_matches(actual, expected, seed)


@on_every_kind
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_narrow_types(kind: Kind, dtype: str) -> None:
    x, w = np.arange(1, 9, dtype="uint8"), np.array([1, -INF, 2], dtype)
    actual = signal.convolve(kind.array(x), kind.array(w))
    assert_matches(kind.to_numpy(actual), np.array([1, *[-INF] * 8, 16], dtype))


@on_every_kind
def test_an_infinity_does_not_drown_small_taps(kind: Kind) -> None:
    random = np.random.default_rng(0)
    x, w = random_array(random, 400), 1e-30 * random_array(random, 100)
    w[50] = INF
    with olaconv.options(algorithm="fft"):
        actual = signal.convolve(kind.array(x), kind.array(w))
    assert_matches(1e30 * kind.to_numpy(actual), 1e30 * np.convolve(x, w))


@on_every_kind
@pytest.mark.parametrize(("name", "rank"), [("correlate", 1), ("convolve2d", 2)])
def test_a_long_second_operand_is_never_a_filter(
    kind: Kind, name: str, rank: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    filters = []
    run = CachedConvolution.run

    def watched(cached: Any, *addresses: Any) -> None:
        filters.append(np.prod(cached.problem.filter.shape))
        run(cached, *addresses)

    monkeypatch.setattr(CachedConvolution, "run", watched)
    getattr(signal, name)(kind.array(np.ones((3,) * rank)), kind.array(np.ones((200,) * rank)))
    assert filters == [3**rank]


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize(("name", "rank"), [("correlate", 1), ("convolve2d", 2)])
def test_no_value_is_read_from_a_gpu(name: str, rank: int) -> None:
    cuda = TORCH_CUDA.module.cuda
    x, w = np.ones((3,) * rank), np.ones((20,) * rank)
    x.flat[0] = NAN
    operands = TORCH_CUDA.array(x), TORCH_CUDA.array(w)
    cuda.set_sync_debug_mode("error")
    try:
        actual = getattr(signal, name)(*operands)
    finally:
        cuda.set_sync_debug_mode("default")
    direct = {"method": "direct"} if rank == 1 else {}
    assert_matches(TORCH_CUDA.to_numpy(actual), getattr(scipy.signal, name)(x, w, **direct))
