"""How arrays of each framework go in and come out."""

import subprocess
import sys
import tracemalloc
from typing import Any

import numpy as np
import pytest
from support import CUPY, TORCH_CUDA, Kind, assert_matches, need, on_torch

import olaconv
from olaconv import ndimage, nn, signal


def test_only_numpy_is_imported() -> None:
    program = "import olaconv, sys; olaconv.signal.convolve([1, 2], [3, 4]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "numpy" in modules and not {"scipy", "torch", "cupy"} & set(modules)


def test_numpy_views_are_not_copied() -> None:
    x, w = np.ones((1000, 1000), "float32")[::-1, ::2].T, np.ones((3, 3), "float32")
    output = np.empty(x.shape, x.dtype)
    tracemalloc.start()
    ndimage.convolve(x, w, output)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 20 and (output == 9).all()


def test_cpu_tensors_are_not_copied() -> None:
    torch = need("torch")
    x, w = torch.ones(2, 4, 50, 100)[..., ::2], torch.ones(1, 4, 3, 3)
    with torch.autograd.profiler.profile() as profile:
        y = nn.conv2d(x, w)
    assert [event.name for event in profile.function_events] == ["aten::empty"]
    assert (y == 36).all()


@on_torch
def test_lazy_conjugates_and_negations_count(kind: Kind) -> None:
    x = np.array([1 + 2j, 3 - 1j, 4j])
    lazy = kind.array(x).conj()
    assert_matches(kind.to_numpy(signal.convolve(lazy, lazy)), np.convolve(x, x).conj())
    assert_matches(kind.to_numpy(signal.convolve(lazy.imag, [1, 2])), np.convolve(-x.imag, [1, 2]))
    output = kind.array(x).conj()
    ndimage.convolve1d(kind.array(x), [2], output=output)
    assert_matches(kind.to_numpy(output.resolve_conj()), 2 * x)


@on_torch
def test_autograd_learns_of_a_written_output(kind: Kind) -> None:
    saved, factor = kind.array(np.ones(4)), kind.array(np.ones(4)).requires_grad_()
    loss = (saved * factor).sum()
    ndimage.convolve1d(kind.array(np.ones(4)), [1, 1], output=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_other_tensors_are_refused() -> None:
    torch = need("torch")
    for tensor, name in [
        (torch.ones(3, device="meta"), "meta"),
        (torch.ones(3).to_sparse(), "sparse"),
    ]:
        with pytest.raises(NotImplementedError, match=name):
            signal.convolve(tensor, [1, 2])


def test_devices_and_frameworks_do_not_mix() -> None:
    x = TORCH_CUDA.array(np.ones(5))
    plan = olaconv.Plan(x, [1, 2], operation="convolve", mode="valid")
    other: Any
    for other in (x.cpu(), CUPY.array(np.ones(5))):
        with pytest.raises(TypeError, match="cannot be used together"):
            signal.convolve(x, other)
    with pytest.raises(TypeError, match="numpy on the CPU"):
        plan(np.ones(5))
    assert CUPY.to_numpy(plan(CUPY.array(np.ones(5)))).tolist() == [3, 3, 3, 3]
