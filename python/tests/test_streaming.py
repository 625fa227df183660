import pickle
from typing import Any

import numpy as np
import pytest
import scipy.signal
from support import Kind, assert_matches, on_every_kind, random_array

import olaconv
from olaconv import Streaming


def feed(kind: Kind, stream: Streaming, x: Any) -> Any:
    blocks = np.split(x, [0, 1, 64, 128, 133, 500], axis=-1)
    results = [stream.process(kind.array(block)) for block in blocks]
    return np.concatenate([kind.to_numpy(y) for y in [*results, stream.flush()]], axis=-1)


@on_every_kind
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_blocks_join_into_the_full_convolution(kind: Kind, dtype: str) -> None:
    random = np.random.default_rng(0)
    x, w = random_array(random, 900, dtype), random_array(random, 300, dtype)
    stream = Streaming(kind.array(w), operation="correlate", conjugate=True, block=64)
    for _ in range(2):  # a flush resets it
        assert_matches(feed(kind, stream, x), scipy.signal.correlate(x, w))


@on_every_kind
def test_nan_infinity_and_silence_are_as_in_a_direct_sum(kind: Kind) -> None:
    random = np.random.default_rng(0)
    x, w = random_array(random, 900, "float32"), random_array(random, 100, "float32")
    x[[70, 300, 350]] = np.nan, np.inf, -np.inf
    x[600:850] = 0
    y = feed(kind, Streaming(kind.array(w), operation="convolve", block=64), x)
    np.testing.assert_allclose(y, np.convolve(x, w), atol=1e-4)
    assert not y[699:850].any()


@on_every_kind
def test_batches_and_channels(kind: Kind) -> None:
    random = np.random.default_rng(0)
    x, w = random_array(random, (2, 3, 700), "complex128"), random_array(random, (4, 3, 100))
    stream = Streaming(kind.array(w), operation="convolve", batch=2, dtype="complex128")
    assert_matches(
        feed(kind, stream, x), scipy.signal.fftconvolve(x[:, None], w[None], axes=3).sum(2)
    )


def test_interleaved_frames_in_place() -> None:
    frames = np.array([[1, 10], [2, 20], [3, 30]], "f")
    stream = Streaming(np.array([[[1, 1]], [[1, -1]]], "f"), operation="convolve", groups=2)
    stream.process(frames.T, out=frames.T)
    assert_matches(frames, np.array([[1, 10], [3, 10], [5, 10]], "f"))
    assert (stream.pending, stream.backend) == (1, "cpu")
    stream.reset()
    assert stream.flush().shape == (2, 0)


@on_every_kind
@pytest.mark.parametrize(
    ("blocks", "taps", "result"),
    [
        ("float32", "float64", "float32"),
        ("float64", "float32", "float64"),
        ("float16", "float64", "float32"),
        ("int16", "float32", "float32"),
        ("complex64", "float64", "complex64"),
        ("float32", "complex128", "complex64"),
    ],
)
def test_the_first_block_sets_the_precision(
    kind: Kind, blocks: str, taps: str, result: str
) -> None:
    random = np.random.default_rng(0)
    x, w = random_array(random, 900, blocks), random_array(random, 300, taps)
    stream = Streaming(kind.array(w), operation="convolve", block=64)
    expected = np.convolve(x.astype(result), w.astype(np.result_type(result, "f8"))).astype(result)
    assert_matches(feed(kind, stream, x), expected)


def test_the_precision_changes_only_after_a_reset() -> None:
    stream = Streaming([1, 2], operation="convolve")
    stream.process(np.ones(2, "float32"))
    with pytest.raises(TypeError, match="running in float32"):
        stream.process(np.ones(2))
    assert_matches(stream.process(np.zeros(1, "float32")), np.array([2], "float32"))
    stream.reset()
    assert_matches(stream.process(np.ones(2)), np.array([1.0, 3]))


@pytest.mark.parametrize("setting", [{"algorithm": "direct"}, {"solver": "cpu-tiled"}])
def test_options_for_other_calls_are_passed_over(setting: Any) -> None:
    with olaconv.options(**setting):
        stream = Streaming([1, 2], operation="convolve")
    assert_matches(stream.process(np.ones(2)), np.array([1.0, 3]))
    with pytest.raises(NotImplementedError, match="a stream"):
        Streaming([1, 2], operation="convolve", **setting)


def test_mistakes_are_named() -> None:
    stream = Streaming([1, 2], operation="convolve", dtype="float64")
    with pytest.raises(TypeError, match="must be float64"):
        stream.process(np.ones(4, "float32"))
    with pytest.raises(ValueError, match=r"must be \[samples\]"):
        stream.process(np.ones((2, 4)))
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(stream)
    with pytest.raises(ValueError, match="must be \\[taps\\]"):
        Streaming(np.ones((2, 2)), operation="convolve")
    with pytest.raises(NotImplementedError, match="int16"):
        Streaming([1, 2], operation="convolve", dtype="int16")


@on_every_kind
@pytest.mark.parametrize("stride", [2, 7, 200])
def test_a_stride_decimates(kind: Kind, stride: int) -> None:
    random = np.random.default_rng(0)
    x, w = random_array(random, 900, "complex64"), random_array(random, 300, "float32")
    stream = Streaming(kind.array(w), operation="convolve", block=64, stride=stride)
    for _ in range(2):
        assert_matches(feed(kind, stream, x), scipy.signal.upfirdn(w, x, 1, stride))
    block = kind.array(x)
    start = block[: stream.output_length(900)]
    assert stream.process(block, out=start) is start
    assert_matches(kind.to_numpy(start), scipy.signal.upfirdn(w, x, 1, stride)[: len(start)])


@on_every_kind
@pytest.mark.parametrize("fade", [0, 500])
def test_an_update_fades_to_the_new_filters_whole_result(kind: Kind, fade: int) -> None:
    random = np.random.default_rng(0)
    x, (old, new) = random_array(random, 6000, "float32"), random.standard_normal((2, 2000))
    stream = Streaming(kind.array(old), operation="convolve", block=64, changes_filter=True)
    before = kind.to_numpy(stream.process(kind.array(x[:3333])))
    stream.update(kind.array(new), fade)
    y = np.concatenate([before, feed(kind, stream, x[3333:])])
    share = ((np.arange(len(y)) - 3332) / (fade + 1)).clip(0, 1)
    expected = (1 - share) * np.convolve(x, old) + share * np.convolve(x, new)
    assert_matches(y, expected.astype("float32"))
    assert_matches(feed(kind, stream, x.astype("float64")), np.convolve(x, new))


def test_bad_updates_name_their_cause() -> None:
    with pytest.raises(ValueError, match="changes_filter=True"):
        Streaming(np.ones(3), operation="convolve").update(np.ones(3))
    stream = Streaming(np.ones(3), operation="convolve", changes_filter=True)
    with pytest.raises(ValueError, match=r"must have \(3,\)"):
        stream.update(np.ones(4))
    with pytest.raises(ValueError, match="fade"):
        stream.update(np.ones(3), -1)
    with pytest.raises(TypeError, match="real ones"):
        stream.update(np.ones(3, complex))
    assert stream.process(np.ones(3)).round().tolist() == [1, 2, 3]
