"""Takes the calls of `nn` on tensors, by the shortest of three ways that gives the same result.

    plain tensors, no gradient   ->  the library, as for any other array
    plain tensors, a gradient    ->  autograd's function  ->  the library
    anything else                ->  the dispatcher  ->  autograd's function  ->  the library

torch.compile traces the last.
"""

from functools import partial
from typing import Any

import torch

from .._execution.jobs import Job, hashable, memoised
from .._execution.options import current_options
from .._frameworks.arrays import framework_of, to_framework
from .._frameworks.base import Array, Framework, Signature
from .._frameworks.torch import DTYPES, NAMES, plain_signatures, untraced
from .._layers.arguments import check_bias, data_dtype
from .._layers.form import NO_EPILOGUE, Epilogue, Form, epilogue_of, output_channels, output_shape
from .._layers.forward import Arguments, job_by_rule, job_in_form
from .._layers.rules import Rule
from .._problem.dtypes import bias_dtype, filter_dtype, sum_dtype, unsupported
from .._problem.structs import Options, Tensor
from .autocast import autocast
from .autograd import Convolution, needs_gradient, with_epilogue
from .library import CONVOLUTION, run_forward

# With the types that the weight and the bias must have.
_Statement = tuple[Form, Epilogue, Any, Any]


def convolve(
    x: Array, w: Any, b: Any, rule: Rule, settings: Arguments, epilogue: Arguments
) -> Array:
    if not isinstance(w, torch.Tensor):
        w = to_framework(framework_of(x), w)
    if not (b is None or isinstance(b, torch.Tensor)):
        b = to_framework(framework_of(x), b)
    if torch.compiler.is_dynamo_compiling() or torch._C._is_any_autocast_enabled():
        x, w = autocast(x, w)
    if not (signatures := plain_signatures(x, w, b)):
        signatures = _signature(x), _signature(w), None if b is None else _signature(b)
        statement = _statement(*signatures, rule, len(settings), *settings, *epilogue)
        return _apply(_dispatch, statement, x, w, b)
    framework = framework_of(x)
    if needs_gradient(x, w, b):
        arguments = hashable(settings + epilogue)
        job = _recording_job(
            framework, signatures, current_options(), rule, len(settings), *arguments
        )
    else:
        job = job_by_rule(framework, signatures, rule, settings, epilogue)
    return untraced(job, x, w, b)


def _signature(tensor: Array) -> Signature:
    if tensor.dtype not in NAMES:
        raise unsupported(tensor.dtype)
    shape = map(int, tensor.shape) if torch.jit.is_tracing() else tensor.shape  # it gives tensors
    return NAMES[tensor.dtype], tuple(shape), tensor.stride()


def _statement(
    x: Signature, w: Signature, b: Signature | None, rule: Rule, count: int, *arguments: Any
) -> _Statement:
    dtype, form = data_dtype(x[0]), rule(Tensor(*x), Tensor(*w), *arguments[:count])
    epilogue = epilogue_of(len(form.step), dtype, *arguments[count:])
    if b is not None:
        check_bias(Tensor(*b), dtype, output_channels(form, w[1]))
    return form, epilogue, DTYPES[filter_dtype(dtype, w[0])], DTYPES[sum_dtype(dtype)]


@memoised
def _recording_job(framework: Framework, signatures: Any, options: Options, *arguments: Any) -> Job:
    """The arguments are those of `_statement`, from the rule on."""
    x, w, b = (each and framework.tensor_from(each) for each in signatures)
    form, epilogue, w_dtype, _ = statement = _statement(x, w, b, *arguments)
    # Autograd rounds the bias's gradient, if the library has taken a bias of halves.
    converts = DTYPES[w.dtype] != w_dtype or (b and b.dtype != bias_dtype(x.dtype, b.dtype))
    if converts or len(x.shape) != len(w.shape) or epilogue != NO_EPILOGUE:
        return partial(_apply, _record, statement)
    job = job_in_form(framework, signatures, options, form, NO_EPILOGUE, True)
    return lambda x, w, b: Convolution.apply(x, w, b, form, job)


def _apply(way: Job, statement: _Statement, x: Array, w: Array, b: Array | None) -> Array:
    """The operator has a batch axis and the library's types. Autograd sees these conversions."""
    form, epilogue, w_dtype, b_dtype = statement
    if w.dtype != w_dtype:
        w = w.to(w_dtype)
    if b is not None and b.dtype != b_dtype:
        b = b.to(b_dtype)
    if x.ndim == w.ndim:
        return way(x, w, b, form, epilogue)
    return way(x.unsqueeze(0), w, b, form, epilogue).squeeze(0)


def _dispatch(x: Array, w: Array, b: Array | None, form: Form, epilogue: Epilogue) -> Array:
    return CONVOLUTION(x, w, b, *form, *epilogue)


def _record(x: Array, w: Array, b: Array | None, form: Form, epilogue: Epilogue) -> Array:
    y = Convolution.apply(x, w, b, form, partial(run_forward, form=form))
    if epilogue == NO_EPILOGUE:
        return y
    output_shape(form, epilogue, tuple(x.shape), tuple(w.shape))  # refuses too large a window
    return with_epilogue(y, epilogue)
