"""The forward pass of a layer, by the rules of `torch.nn.functional`."""

from typing import Any, Literal, TypeVar

from .._execution.cache import CachedConvolution
from .._execution.jobs import Job, hashable, memoised
from .._execution.options import current_options
from .._frameworks.arrays import framework_of, to_framework
from .._frameworks.base import Array, Framework, Signature
from .._problem.dtypes import filter_dtype
from .._problem.structs import Options, Problem, Shape, Tensor, packed
from .arguments import (
    PerAxis,
    as_bias,
    as_weights,
    at_least,
    data_dtype,
    is_plain_bias,
    per_axis,
    pool_settings,
)
from .layer import Layer, make_layer
from .memory_format import gives_channels_last

_Array = TypeVar("_Array")
Padding = PerAxis | Literal["valid", "same"]


def convolve(
    axes: int, input: _Array, weight: Array, bias: Array | None, settings: tuple[Any, ...]
) -> _Array:
    """`settings` are the arguments of `_layer`, from `stride` on."""
    framework = framework_of(input)
    x, w = framework.as_array(input), to_framework(framework, weight)
    b = None if bias is None else to_framework(framework, bias)
    signature = framework.signature
    signatures = signature(x), signature(w), None if b is None else signature(b)
    job = _make_job(framework, *signatures, current_options(), axes, *hashable(settings))
    y: _Array = framework.call(job, x, w, b)
    return y


@memoised
def _make_job(
    framework: Framework,
    x: Signature,
    w: Signature,
    b: Signature | None,
    options: Options,
    axes: int,
    *settings: Any,
) -> Job:
    data, weights = framework.tensor_from(x), framework.tensor_from(w)
    dtype = data_dtype(data.dtype)
    if len(weights.shape) != axes + 2:
        raise ValueError(
            f"weight has {len(weights.shape)} axes; conv{axes}d takes one with {axes + 2}"
        )
    channels = weights.shape[0]

    def converting(x: Array, w: Array, b: Array) -> Array:
        b = None if b is None else as_bias(framework, b, dtype, channels)
        return convolve(axes, x, as_weights(framework, w, dtype), b, settings)

    has_plain_bias = b is None or is_plain_bias(framework.tensor_from(b), dtype, channels)
    if weights.dtype != filter_dtype(dtype, weights.dtype) or not has_plain_bias:
        return converting

    layer = _layer(data, weights, b is not None, framework.gpu is not None, *settings)
    if 0 in layer.shape:
        return lambda *_: framework.empty(layer.shape, dtype)
    problem = layer.problem_for(data, layer.output_tensor())
    cached = CachedConvolution(framework, problem, options._replace(non_finite="contain"))
    address = framework.address

    def job(x: Array, w: Array, b: Array) -> Array:
        y = layer.empty_output(framework)
        cached.run(address(x), address(w), 0 if b is None else address(b), address(y))
        return y

    return job


def _layer(
    data: Tensor,
    weights: Tensor,
    has_bias: bool,
    on_gpu: bool,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
    activation: str | None,
    pooling: str | None,
    pool_size: PerAxis | None,
    pool_stride: PerAxis | None,
) -> Layer:
    taps = weights.shape[2:]
    step, spacing = per_axis("stride", stride, len(taps)), per_axis("dilation", dilation, len(taps))
    before, after = _pads(padding, taps, step, spacing)
    pool_window, pool_step = pool_settings(pooling, pool_size, pool_stride, len(taps))
    problem = Problem(
        "correlate",
        data,
        weights,
        data,
        on_gpu,
        at_least(1, "groups", groups),
        step,
        spacing,
        before,
        after,
        has_bias=has_bias,
        activation=activation,
        pooling=pooling,
        pool_window=pool_window,
        pool_step=pool_step,
    )
    if 0 in data.shape[-len(taps) - 1 :] and len(weights.shape) - len(data.shape) in (0, 1):
        return _empty_layer(problem)
    layer = make_layer(problem, None, has_channels=True)
    is_last = gives_channels_last(data, weights, pads_evenly=before == after)
    return layer._replace(channel_axis=len(layer.shape) - len(taps) - 1 if is_last else None)


def _empty_layer(problem: Problem) -> Layer:
    """For an input without channels or without samples, whose output has the shape PyTorch gives.

    The library takes neither as PyTorch does, so it is asked for the shape of a similar problem.
    There, no channels become one for each group, and an empty axis has one sample, cropped away.
    """
    x, w = problem.input, problem.filter
    axes = len(w.shape) - 2
    batch, channels, sizes = x.shape[: -axes - 1], x.shape[-axes - 1], x.shape[-axes:]
    if channels > 0 and batch != (0,):
        raise ValueError(
            f"the input has the shape {x.shape}; "
            "a spatial axis may be empty only if the batch or the channels are"
        )
    if channels == w.shape[1] == 0:
        channels, w = problem.groups, packed(w.dtype, (w.shape[0], 1, *w.shape[2:]))
    pads = problem.pad_before or (0,) * axes
    stand_in = problem._replace(
        input=packed(x.dtype, (*batch, channels, *(max(size, 1) for size in sizes))),
        filter=w,
        pad_before=tuple(pad - (size == 0) for pad, size in zip(pads, sizes, strict=True)),
    )
    layer = make_layer(stand_in, None, has_channels=True)
    outputs = w.shape[0] if x.shape[-axes - 1] else 0
    return layer._replace(shape=(*batch, outputs, *layer.shape[-axes:]))


def _pads(padding: Padding, taps: Shape, step: Shape, dilation: Shape) -> tuple[Shape, Shape]:
    if not isinstance(padding, str):
        pads = per_axis("padding", padding, len(taps), lowest=0)
        return pads, pads
    if padding == "valid":
        return (), ()
    if padding != "same":
        raise ValueError(f"padding is {padding!r}; it must be 'valid', 'same' or integers")
    if max(step) > 1:
        raise ValueError(f"padding is 'same', so stride must be 1 and not {step}")
    halos = [(count - 1) * spacing for count, spacing in zip(taps, dilation, strict=True)]
    return tuple(halo // 2 for halo in halos), tuple(halo - halo // 2 for halo in halos)
