"""PyTorch's convolution (cuDNN on a GPU), and convolution built from its FFT (cuFFT)."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from peers.gpu.peer import Operands, Peer, Run
from peers.gpu.reference import boundary_index
from peers.workload import Workload

PAD_MODES = {
    "constant": "constant",
    "nearest": "replicate",
    "mirror": "reflect",
    "wrap": "circular",
}


def extend(data: Tensor, pads: Sequence[tuple[int, int]], boundary: str) -> Tensor:
    spatial = list(enumerate(zip(data.shape[2:], pads, strict=True), 2))
    fits = all(max(pad) < size for _, (size, pad) in spatial)
    if boundary == "constant" or (boundary in PAD_MODES and fits):
        return functional.pad(data, [n for pad in reversed(pads) for n in pad], PAD_MODES[boundary])
    for dimension, (size, (before, after)) in spatial:
        index = torch.arange(-before, size + after, device=data.device)
        data = data.index_select(dimension, boundary_index(index, size, boundary))
    return data


def prepare_convolution(operands: Operands, channels_last: bool, tf32: bool) -> Run:
    workload = operands.workload
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = tf32
    inputs, weights = operands.inputs, operands.weights
    if channels_last:
        layout = torch.channels_last if len(workload.axes) == 2 else torch.channels_last_3d
        # `contiguous` leaves one channel's strides alone, and the output would be channels-first.
        inputs = [data.to(memory_format=layout) for data in inputs]
        weights = weights.to(memory_format=layout)

    pads = [(axis.before, axis.after) for axis in workload.axes]
    pads_itself = workload.boundary == "constant" and all(before == after for before, after in pads)
    convolve: Callable[..., Tensor] = partial(
        getattr(functional, f"conv{len(workload.axes)}d"),
        weight=weights,
        stride=[axis.step for axis in workload.axes],
        padding=[before if pads_itself else 0 for before, _ in pads],
        dilation=[axis.dilation for axis in workload.axes],
        groups=workload.groups,
    )
    if pads_itself:
        return lambda number: convolve(inputs[number])
    return lambda number: convolve(extend(inputs[number], pads, workload.boundary))


class CircularCorrelation:
    """Correlates [batch, channel, tiles..., samples...] with a prepared spectrum."""

    def __init__(self, operands: Operands, lengths: Sequence[int], origins: Sequence[int]) -> None:
        """`origins` says which tap, along each axis, lies over the output's own position."""
        workload, weights = operands.workload, operands.weights
        self.groups = workload.groups
        self.lengths = list(lengths)
        self.dimensions = list(range(-len(lengths), 0))
        # cuFFT's half precision takes only powers of two, and overflows.
        self.dtype = torch.promote_types(weights.dtype, torch.float32)
        self.forward = torch.fft.fftn if weights.is_complex() else torch.fft.rfftn
        self.inverse = torch.fft.ifftn if weights.is_complex() else torch.fft.irfftn

        taps = weights.new_zeros((*weights.shape[:2], *lengths), dtype=self.dtype)
        spread = [slice(0, axis.span, axis.dilation) for axis in workload.axes]
        taps[(..., *spread)] = weights.conj()
        taps = taps.roll([-origin for origin in origins], self.dimensions)
        # The inverse transform's scale goes in here, which saves a pass over each output.
        spectrum = self.forward(taps, dim=self.dimensions, norm="forward").conj().resolve_conj()

        self.sources = weights.shape[1]
        self.targets = workload.out_channels // self.groups
        spectrum = spectrum.reshape(self.groups, self.targets, self.sources, -1)
        if self.sources > 1:
            spectrum = spectrum.permute(3, 0, 2, 1).flatten(0, 1)  # a matrix for each bin and group
        self.spectrum: Tensor = spectrum.contiguous()

    def multiply(self, spectra: Tensor) -> Tensor:
        """[batch, group, source, tile, bin] to [batch, group, target, tile, bin]."""
        if self.sources == 1:
            return spectra.mul_(self.spectrum) if self.targets == 1 else spectra * self.spectrum
        batch, groups, sources, tiles, bins = spectra.shape
        rows = spectra.permute(4, 1, 0, 3, 2).reshape(bins * groups, batch * tiles, sources)
        products = torch.bmm(rows.contiguous(), self.spectrum)
        return products.view(bins, groups, batch, tiles, self.targets).permute(2, 1, 4, 3, 0)

    def __call__(self, data: Tensor) -> Tensor:
        spectra = self.forward(data.to(self.dtype), s=self.lengths, dim=self.dimensions)
        batch, _, *rest = spectra.shape
        bins = math.prod(rest[-len(self.lengths) :])
        products = self.multiply(spectra.reshape(batch, self.groups, self.sources, -1, bins))
        result: Tensor = self.inverse(
            products.reshape(batch, -1, *rest), s=self.lengths, dim=self.dimensions, norm="forward"
        )
        return result


def crop(data: Tensor, workload: Workload) -> Tensor:
    return data[(..., *(slice(0, axis.positions, axis.step) for axis in workload.axes))]


def packed(data: Tensor, dtype: torch.dtype) -> Tensor:
    return data.to(dtype, memory_format=torch.contiguous_format).contiguous()


def prepare_whole_fft(operands: Operands, lengths: Sequence[int]) -> Run:
    workload, dtype = operands.workload, operands.weights.dtype
    pads = [(axis.before, axis.after) for axis in workload.axes]
    zeros = workload.boundary == "constant"
    correlate = CircularCorrelation(operands, lengths, [pad[0] if zeros else 0 for pad in pads])

    def run(number: int) -> Tensor:
        data = operands.inputs[number]
        result = correlate(data if zeros else extend(data, pads, workload.boundary))
        return packed(crop(result, workload), dtype)

    return run


def prepare_tiled_fft(operands: Operands, tile: int) -> Run:
    """Overlap-save. The result is a view of whole tiles: the peer is spared a last copy."""
    workload, dtype = operands.workload, operands.weights.dtype
    rank = len(workload.axes)
    correlate = CircularCorrelation(operands, [tile] * rank, [0] * rank)
    hops = [tile - axis.span + 1 for axis in workload.axes]
    pads = [
        (axis.before, axis.after + -axis.positions % hop)
        for axis, hop in zip(workload.axes, hops, strict=True)
    ]
    interleaved = [0, 1, *(2 + axis + half for axis in range(rank) for half in (0, rank))]

    def run(number: int) -> Tensor:
        tiles = extend(operands.inputs[number], pads, workload.boundary)
        for dimension, hop in enumerate(hops, 2):
            tiles = tiles.unfold(dimension, tile, hop)
        kept = correlate(tiles.contiguous())[(..., *map(slice, hops))]
        joined = packed(kept.permute(interleaved), dtype)
        for dimension in range(2, 2 + rank):
            joined = joined.flatten(dimension, dimension + 1)
        return crop(joined, workload)

    return run


def fast_length(least: int, primes: Sequence[int]) -> int:
    """The first even product of these primes, the first of which is 2, from `least` on."""
    products = [2]
    for prime in primes:
        for product in products[:]:
            powers = (product * prime**power for power in itertools.count(1))
            products += itertools.takewhile(lambda length: length < 2 * least, powers)
    return min(product for product in products if product >= least)


def least_lengths(workload: Workload) -> list[int]:
    if workload.boundary != "constant":
        return [axis.before + axis.size + axis.after for axis in workload.axes]
    # The transform is circular, so both ends share one run of zeros.
    return [max(axis.size + max(axis.before, axis.after), axis.span) for axis in workload.axes]


def torch_peers(workload: Workload) -> Iterator[Peer]:
    has_channels_last = len(workload.axes) > 1 and workload.in_channels * workload.out_channels > 1
    for channels_last, tf32 in itertools.product((False, True), repeat=2):
        if (has_channels_last or not channels_last) and (workload.dtype == "f32" or not tf32):
            yield Peer(
                "torch-conv" + "-nhwc" * channels_last + "-tf32" * tf32,
                partial(prepare_convolution, channels_last=channels_last, tf32=tf32),
                is_direct=True,
                is_tf32=tf32,
            )

    # The shortest smooth length is not always the fastest.
    choices = {
        tuple(fast_length(least, primes) for least in least_lengths(workload))
        for primes in ((2, 3, 5, 7), (2, 3, 5), (2, 3))
    }
    for lengths in sorted(choices):
        variant = "x".join(map(str, lengths))
        yield Peer("torch-fft", partial(prepare_whole_fft, lengths=lengths), variant)

    span = max(axis.span for axis in workload.axes)
    largest = max(32 * span, 4096 if len(workload.axes) == 1 else 128)
    for tile in (2**power for power in range(5, 24)):
        if max(2 * span, largest // 16) <= tile <= largest and tile < min(workload.input_shape[2:]):
            yield Peer(f"torch-fft-tile{tile}", partial(prepare_tiled_fft, tile=tile))
