"""A GPU peer as it serves arrays in pageable host memory: copy, convolve, copy."""

from dataclasses import replace

from torch import Tensor

from peers.gpu.peer import Operands, Peer, Run


def from_host(peer: Peer) -> Peer:
    """The host's output is used again, so the peer does not pay for fresh pages."""

    def prepare(operands: Operands) -> Run:
        on_device = peer.prepare(operands)
        source, destination = operands.inputs[0].cpu(), on_device(0).cpu()

        def run(number: int) -> Tensor:
            operands.inputs[number].copy_(source)
            result = on_device(number)
            destination.copy_(result)
            return result

        return run

    return replace(peer, prepare=prepare)
