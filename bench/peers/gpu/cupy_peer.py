"""CuPy's direct filter, cupyx.scipy.ndimage.correlate."""

from collections.abc import Iterator

import torch
from torch import Tensor

from peers.gpu.peer import Operands, Peer, Run
from peers.workload import Workload


def prepare(operands: Operands) -> Run:
    # Imported here so that a machine without CuPy still times the other peers.
    import cupy
    from cupyx.scipy import ndimage

    workload = operands.workload
    mode = "reflect" if workload.boundary == "symmetric" else workload.boundary
    outputs = [torch.empty_like(data) for data in operands.inputs]

    # These views share PyTorch's memory. They drop unit axes, each of which costs index arithmetic.
    leading = (0, 0) if workload.batch == 1 else (slice(None), 0)
    sources = [cupy.from_dlpack(data[leading]) for data in operands.inputs]
    destinations = [cupy.from_dlpack(data[leading]) for data in outputs]
    weights = cupy.from_dlpack(operands.weights[leading])

    def run(number: int) -> Tensor:
        ndimage.correlate(sources[number], weights, output=destinations[number], mode=mode)
        return outputs[number]

    return run


def cupy_peers(workload: Workload) -> Iterator[Peer]:
    if workload.is_plain_filtering and workload.dtype in ("f32", "f64"):
        yield Peer("cupy-ndimage", prepare, is_direct=True)
