import itertools
from typing import Any

import numpy as np
import pytest
from support import (
    NUMPY,
    TORCH_CPU,
    Kind,
    assert_matches,
    need,
    on_every_kind,
    on_torch,
    random_array,
)

import olaconv
from olaconv import nn

LAYERS = 150
TOLERANCES = {"float64": 1e-14, "complex64": 3e-6, "float32": 3e-6}  # of the largest output
TOLERANCES |= {"float16": 2**-11 + 3e-6, "bfloat16": 2**-8 + 3e-6}  # and one rounding


def random_layer(random: np.random.Generator, axes: int, is_real: bool) -> Any:
    """The shapes of the input and the weight, PyTorch's arguments, and the epilogue's."""
    groups = int(random.choice([1, 1, 2, 5]))
    inputs, outputs = random.choice([1, 2, 3, 8, 16], 2)
    taps = random.integers(1, [0, 12, 8, 4][axes], axes)
    stride, dilation = random.choice([1, 1, 2, 3], (2, axes))
    padding = ["same", "valid", random.integers(0, 4, axes).tolist(), 1][random.integers(4)]
    stride = np.ones(axes, int) if padding == "same" else stride
    size = (taps - 1) * dilation + 1 + 2 * stride + random.integers(0, [0, 200, 24, 6][axes], axes)
    batch = [[], [1], [3]][random.integers(3)]
    epilogue: dict[str, Any] = {}
    if is_real and random.random() < 0.4:
        epilogue["activation"] = "relu"
    if is_real and random.random() < 0.4:
        epilogue["pooling"] = ["max", "average"][random.integers(2)]
        epilogue["pool_size"] = tuple(random.integers(1, 4, axes).tolist())
        epilogue["pool_stride"] = [None, 1, 2][random.integers(3)]
    arguments = (tuple(stride.tolist()), padding, dilation.tolist(), groups)
    return (*batch, inputs * groups, *size), (outputs * groups, inputs, *taps), arguments, epilogue


def reference(axes: int, operands: list[Any], arguments: Any, epilogue: dict[str, Any]) -> Any:
    """By PyTorch, in double precision, on the operands' device."""
    torch = need("torch")
    wide = torch.complex128 if operands[0].is_complex() else torch.float64
    functional = torch.nn.functional
    y = getattr(functional, f"conv{axes}d")(*(each.to(wide) for each in operands), *arguments)
    y = y.relu() if "activation" in epilogue else y
    if "pooling" not in epilogue:
        return y
    pool = getattr(functional, f"{'max' if epilogue['pooling'] == 'max' else 'avg'}_pool{axes}d")
    return pool(y, epilogue["pool_size"], epilogue["pool_stride"] or epilogue["pool_size"])


@on_torch
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("seed", range(LAYERS))
def test_random_layer_matches_pytorch(kind: Kind, seed: int) -> None:
    torch, random = kind.module, np.random.default_rng(seed)
    axes, dtype = seed % 3 + 1, list(TOLERANCES)[seed % 5]
    x_shape, w_shape, arguments, epilogue = random_layer(random, axes, dtype != "complex64")
    drawn = "complex64" if dtype == "complex64" else "float64"
    operands = [
        kind.array(random_array(random, shape, drawn)).to(getattr(torch, dtype))
        for shape in (x_shape, w_shape, w_shape[:1])
    ]
    operands[2] *= (has_bias := bool(random.integers(2)))
    if random.random() < 0.3:
        operands[0] = operands[0].movedim(-axes - 1, -1).contiguous().movedim(-1, -axes - 1)

    expected = reference(axes, operands, arguments, epilogue)
    algorithm: Any = ["auto", "auto", "direct", "fft"][seed % 4]
    with olaconv.options(algorithm=algorithm):
        x, w, bias = operands
        actual = getattr(nn, f"conv{axes}d")(
            x, w, bias if has_bias else None, *arguments, **epilogue
        )
    assert (actual.dtype, actual.device, actual.shape) == (x.dtype, x.device, expected.shape)
    scale = reference(axes, operands, arguments, {}).abs().max()
    assert (actual - expected).abs().max() <= TOLERANCES[dtype] * scale


@on_every_kind
def test_worked_layer(kind: Kind) -> None:
    x = kind.array([[1.0, 2, 3, 4, 5]])
    w, bias = kind.array([[[1.0, 10, 100, 1000]]]), kind.array([-1000.0])
    assert kind.to_numpy(nn.conv1d(x, w, padding="same")).tolist() == [[3210, 4321, 5432, 543, 54]]
    y = nn.conv1d(
        x, w, bias, 1, "same", activation="relu", pooling="average", pool_size=2, pool_stride=1
    )
    assert kind.to_numpy(y).tolist() == [[2765.5, 3876.5, 2216, 0]]


@on_every_kind
def test_weights_and_biases_of_other_types_and_strides(kind: Kind) -> None:
    x, w = kind.array(np.ones((1, 3), "f")), kind.array([[[1, 2]], [[3, 4]]])
    for bias in (kind.array(np.array([10, 0, 20], "f"))[::2], kind.array([10.0, 20]), [10, 20]):
        assert_matches(kind.to_numpy(nn.conv1d(x, w, bias)), np.array([[13, 13], [27, 27]], "f"))


@on_every_kind
def test_a_bias_of_halves_is_read_anew_on_each_call(kind: Kind) -> None:
    x, w = kind.array(np.ones((1, 3), "e")), kind.array(np.array([[[1, 2]], [[3, 4]]], "e"))
    bias = kind.array(np.array([10, 20], "e"))
    for last in (20, 30, 20):
        bias[1] = last
        expected = np.array([[13, 13], [7 + last] * 2], "e")
        assert_matches(kind.to_numpy(nn.conv1d(x, w, bias)), expected)


def laid_out(kind: Kind, values: Any, layout: str) -> Any:
    """The same strides on every kind of array."""
    if layout.endswith("cropped"):
        wider = np.concatenate([values, values], -1)
        return laid_out(kind, wider, layout.removesuffix(" cropped"))[..., : values.shape[-1]]
    source, target = {"first": (0, 0), "last": (1, -1), "transposed": (-2, -1)}[layout]
    stored = np.moveaxis(values, source, target)
    return kind.module.moveaxis(kind.array(stored.flatten()).reshape(stored.shape), target, source)


def strides_that_matter(array: Any) -> list[int]:
    """In elements, without those of axes of length 1."""
    is_torch = hasattr(array, "stride")
    strides = array.stride() if is_torch else [step // array.itemsize for step in array.strides]
    return [step for size, step in zip(array.shape, strides, strict=True) if size > 1]


@on_torch
def test_channels_last_with_one_channel(kind: Kind) -> None:
    x, w = (laid_out(kind, np.ones(shape, "f"), "last") for shape in [(1, 1, 3, 3), (2, 1, 2, 2)])
    y = nn.conv2d(x, w)
    assert y.stride() == (8, 1, 4, 2) and (y == 4).all()


@on_every_kind
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_random_layouts_give_pytorchs_memory_format(kind: Kind, axes: int) -> None:
    theirs, ours = (getattr(each, f"conv{axes}d") for each in (need("torch").nn.functional, nn))
    layouts = ["first", "last", "transposed", "first cropped", "last cropped"]
    for seed in range(300):
        random = np.random.default_rng(seed)
        groups, inputs, outputs = random.integers(1, [3, 4, 4])
        taps = random.integers(1, 4, axes)
        # PyTorch gives a small batch of volumes to a kernel that knows only one format.
        batch = 16 if axes == 3 else random.integers(1, 3)
        x = random_array(random, (batch, inputs * groups, *taps + random.integers(0, 3, axes)), "f")
        w = random_array(random, (outputs * groups, inputs, *taps), "f")
        x_layout, w_layout = random.choice(layouts, 2)
        item = 0 if axes < 3 and random.random() < 0.25 else slice(None)
        settings = {"padding": ["valid", "same", 1][seed % 3], "groups": int(groups)}
        expected, actual = (
            layer(laid_out(each, x, x_layout)[item], laid_out(each, w, w_layout), **settings)
            for layer, each in [(theirs, TORCH_CPU), (ours, kind)]
        )
        assert strides_that_matter(actual) == strides_that_matter(expected), seed
        assert_matches(kind.to_numpy(actual), expected.numpy(), seed)


@on_torch
def test_a_nan_stays_under_the_filter(kind: Kind) -> None:
    random = np.random.default_rng(0)
    x, w = random_array(random, (2, 8, 20, 20), "f"), random_array(random, (8, 8, 5, 5), "f")
    x[1, 2, 7, 9] = np.nan
    operands = [need("torch").from_numpy(each) for each in (x, w)]
    with olaconv.options(algorithm="fft"):
        actual = nn.conv2d(kind.array(x), kind.array(w))
    assert_matches(kind.to_numpy(actual), reference(2, operands, (), {}).float().numpy())


def test_an_empty_batch() -> None:
    assert nn.conv2d(np.ones((0, 2, 5, 5)), np.ones((3, 2, 2, 2))).shape == (0, 3, 4, 4)


@on_every_kind
def test_an_image_without_rows_is_refused(kind: Kind) -> None:
    with pytest.raises(ValueError, match="a spatial axis may be empty only if"):
        nn.conv2d(kind.array(np.ones((2, 3, 0, 11))), np.ones((4, 3, 2, 4)), padding=2)


@on_every_kind
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_empty_and_small_shapes_follow_pytorch(kind: Kind, axes: int) -> None:
    theirs, ours = (getattr(each, f"conv{axes}d") for each in (need("torch").nn.functional, nn))
    batches, channels = [(), (0,), (2,)], [(0, 0), (0, 2), (2, 0), (2, 2), (2, 1)]
    settings = [(1, 0, 1, 1), (2, 2, 1, 1), (1, "same", 1, 1), (1, "valid", 2, 1), (3, 1, 2, 2)]
    for batch, (inputs, seen), outputs, size, taps, arguments in itertools.product(
        batches, channels, [0, 4], [0, 1, 3], [1, 2, 3], settings
    ):
        others = (2,) * (axes - 1)
        shapes = (*batch, inputs, size, *others), (outputs, seen, taps, *others), (outputs,)
        operands = [np.ones(shape) for shape in shapes]
        try:
            expected = theirs(*map(TORCH_CPU.array, operands), *arguments).numpy()
        except RuntimeError:
            with pytest.raises(ValueError, match=r"input|filter"):
                ours(*map(kind.array, operands), *arguments)
        else:
            actual = ours(*map(kind.array, operands), *arguments)
            assert_matches(kind.to_numpy(actual), expected, (shapes, arguments))


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"stride": 0}, ValueError, "stride must be at least 1"),
        ({"stride": 1.5}, TypeError, "stride must be an integer"),
        ({"stride": (1, 1, 1)}, ValueError, "3 values for 2 axes"),
        ({"stride": 2**70}, ValueError, "64 bits"),
        ({"padding": -1}, ValueError, "padding must be at least 0"),
        ({"padding": "full"}, ValueError, "padding is 'full'"),
        ({"padding": "same", "stride": 2}, ValueError, "stride must be 1"),
        ({"dilation": 9}, ValueError, "filter is longer than the input"),
        ({"groups": 0}, ValueError, "groups must be at least 1"),
        ({"groups": 2}, ValueError, "problem.groups"),
        ({"bias": np.ones(2)}, ValueError, "bias has the shape"),
        ({"bias": np.ones(4, complex)}, TypeError, "complex"),
        ({"activation": "tanh"}, ValueError, "it must be None, 'relu', 'silu', 'gelu' or"),
        ({"pooling": "max"}, ValueError, "pool_size must be set"),
        ({"pool_size": 2}, ValueError, "pooling is None"),
        ({"input": np.ones((5, 5))}, ValueError, "must have 3 axes, or 4"),
        ({"input": np.ones((2, 5, 5), int)}, NotImplementedError, "int64"),
        ({"weight": np.ones((4, 2, 2))}, ValueError, "weight has 3 axes"),
    ],
)
def test_bad_arguments_are_named(settings: Any, error: type[Exception], message: str) -> None:
    operands = {"input": NUMPY.array(np.ones((2, 5, 5))), "weight": np.ones((4, 2, 2, 2))}
    with pytest.raises(error, match=message):
        nn.conv2d(**operands | settings)
