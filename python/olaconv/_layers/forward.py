"""The forward pass of a layer, on the real memory of any framework's arrays."""

from typing import Any

from .. import _olaconv
from .._execution.cache import CachedConvolution
from .._execution.jobs import Job, hashable, memoised
from .._execution.options import current_options
from .._frameworks.base import Array, Framework, Signature
from .._problem.dtypes import filter_dtype
from .._problem.structs import Options, Problem, Tensor, packed
from .arguments import as_bias, as_weights, data_dtype, is_plain_bias
from .form import NO_EPILOGUE, Epilogue, Form, epilogue_of, output_channels, problem_of
from .layer import Layer, make_layer
from .rules import Rule

Arguments = tuple[Any, ...]
Signatures = tuple[Signature, Signature, Signature | None]  # of the input, the weight and the bias


def signatures_of(framework: Framework, x: Array, w: Array, b: Array | None) -> Signatures:
    signature = framework.signature
    return signature(x), signature(w), None if b is None else signature(b)


def job_by_rule(
    framework: Framework,
    signatures: Signatures,
    rule: Rule,
    settings: Arguments,
    epilogue: Arguments,
) -> Job:
    """By a user's arguments: `settings` for the rule, and the rest for `epilogue_of`."""
    arguments = hashable(settings + epilogue)
    return _job_by_rule(framework, signatures, current_options(), rule, len(settings), *arguments)


def estimated_seconds(framework: Framework, x: Tensor, w: Tensor, form: Form) -> float:
    """The cost model's time for a layer's sums, without the call's overhead. It runs nothing."""
    w = w._replace(dtype=filter_dtype(data_dtype(x.dtype), w.dtype))
    layer = _layer(form, NO_EPILOGUE, x, w, False, framework.gpu is not None)
    if 0 in layer.shape:
        return 0.0
    cached = CachedConvolution(
        framework, layer.problem_for(x, layer.output_tensor()), current_options()
    )
    return _olaconv.Plan(cached.problem, cached.options).estimated_seconds


@memoised
def _job_by_rule(
    framework: Framework,
    signatures: Signatures,
    options: Options,
    rule: Rule,
    count: int,
    *arguments: Any,
) -> Job:
    """The arguments come one by one, so that the memo tells 1.0 from 1. `count` are the rule's."""
    x, w = map(framework.tensor_from, signatures[:2])
    form = rule(x, w, *arguments[:count])
    epilogue = epilogue_of(len(form.step), x.dtype, *arguments[count:])
    return job_in_form(framework, signatures, options, form, epilogue, False)


@memoised
def job_in_form(
    framework: Framework,
    signatures: Signatures,
    options: Options,
    form: Form,
    epilogue: Epilogue,
    trains: bool,
) -> Job:
    """A job on the input, the weight and the bias. `trains` says that the weights keep changing."""
    (data, weights), bias = map(framework.tensor_from, signatures[:2]), signatures[2]
    dtype, channels = data_dtype(data.dtype), output_channels(form, weights.shape)

    def converting(x: Array, w: Array, b: Array) -> Array:
        w = as_weights(framework, w, dtype)
        b = None if b is None else as_bias(framework, b, dtype, channels)
        converted = signatures_of(framework, x, w, b)
        return job_in_form(framework, converted, options, form, epilogue, trains)(x, w, b)

    has_plain_bias = bias is None or is_plain_bias(framework.tensor_from(bias), dtype, channels)
    if weights.dtype != filter_dtype(dtype, weights.dtype) or not has_plain_bias:
        return converting

    layer = _layer(form, epilogue, data, weights, bias is not None, framework.gpu is not None)
    if 0 in layer.shape:
        return lambda *_: framework.empty(layer.shape, dtype)
    output, address = layer.output_tensor(), framework.address
    options = options._replace(non_finite="contain")
    problem = layer.problem_for(data, output)._replace(bias_dtype=bias[0] if bias else None)

    def job_for(problem: Problem) -> Job:
        cached = CachedConvolution(framework, problem, options, trains)

        def job(x: Array, w: Array, b: Array) -> Array:
            y = framework.empty_as(output, layer.channel_axis)
            cached.run(address(x), address(w), 0 if b is None else address(b), address(y))
            return y

        return job

    plain = job_for(problem)
    if not form.transposed or framework.gpu is not None or form.boundary != "constant" or form.fill:
        return plain

    def transposed(x: Array, w: Array, b: Array) -> Array:
        """The zeros outside are no terms, which matters only under taps that are not finite."""
        is_finite = framework.module.isfinite(w).all()
        return (plain if is_finite else job_for(problem._replace(skip_padding=True)))(x, w, b)

    return transposed


def _layer(
    form: Form, epilogue: Epilogue, x: Tensor, w: Tensor, has_bias: bool, on_gpu: bool
) -> Layer:
    problem, axes = problem_of(form, epilogue, x, w, x, has_bias, on_gpu), len(w.shape) - 2
    if 0 in x.shape[-axes - 1 :]:
        return _empty_layer(problem)
    layer = make_layer(problem, None, has_channels=True)
    return layer._replace(channel_axis=len(x.shape) - axes - 1 if form.channels_last else None)


def _empty_layer(problem: Problem) -> Layer:
    """For an input without channels or without samples, whose output has the shape PyTorch gives.

    The library takes neither as PyTorch does, so it is asked for the shape of a similar problem.
    There, no channels become one for each group, and an empty axis has one sample, cropped away.
    """
    x, w = problem.input, problem.filter
    axes, inputs_axis = len(w.shape) - 2, 0 if problem.transposed else 1
    batch, channels, sizes = x.shape[: -axes - 1], x.shape[-axes - 1], x.shape[-axes:]
    if channels > 0 and batch != (0,):
        raise ValueError(
            f"the input has the shape {x.shape}; "
            "a spatial axis may be empty only if the batch or the channels are"
        )
    outputs = problem.output_channels if channels else 0
    if channels == w.shape[inputs_axis] == 0:
        channels = problem.groups
        pair = (channels, w.shape[1]) if problem.transposed else (w.shape[0], 1)
        w = packed(w.dtype, (*pair, *w.shape[2:]))
    pads = zip(problem.pad_before, sizes, problem.upsampling, strict=True)
    stand_in = problem._replace(
        input=packed(x.dtype, (*batch, channels, *(max(size, 1) for size in sizes))),
        filter=w,
        pad_before=tuple(pad - rate * (size == 0) for pad, size, rate in pads),
    )
    layer = make_layer(stand_in, None, has_channels=True)
    return layer._replace(shape=(*batch, outputs, *layer.shape[-axes:]))
