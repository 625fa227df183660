"""SciPy, OpenCV and PyTorch on NumPy arrays. The last two are left out where they are missing."""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import scipy
from numpy import ndarray
from scipy import ndimage, signal

from peers.workload import Workload

# Beyond these many products a direct sum takes several times as long as SciPy's own FFTs.
MAX_NDIMAGE_PRODUCTS = 4e8
MAX_DOT_PRODUCTS = 2e9


def optional_module(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


cv2, torch = optional_module("cv2"), optional_module("torch")


@dataclass(frozen=True)
class ArrayPeer:
    library: str
    function: str
    run: Callable[[], ndarray]


def set_threads(threads: int) -> None:
    """SciPy's FFTs take theirs from a context, and its direct sums have only one."""
    if cv2:
        cv2.setNumThreads(threads)
    if torch:
        torch.set_num_threads(threads)


def versions() -> str:
    modules = {"SciPy": scipy, "OpenCV": cv2, "PyTorch": torch}
    return ", ".join(
        f"{name} {module.__version__}" if module else f"no {name}"
        for name, module in modules.items()
    )


def scipy_peers(data: ndarray, taps: ndarray) -> Iterator[ArrayPeer]:
    """`convolve` either calls fftconvolve or sums directly, which is quick only along one axis."""
    flipped, output = np.flip(taps).copy(), np.empty_like(data)
    conjugated = taps.conj()  # ndimage conjugates them again
    products = data.size * taps.size
    yield ArrayPeer("scipy", "fftconvolve", lambda: signal.fftconvolve(data, flipped, "same"))
    yield ArrayPeer("scipy", "oaconvolve", lambda: signal.oaconvolve(data, flipped, "same"))
    if data.ndim == 1 and products <= MAX_DOT_PRODUCTS:
        yield ArrayPeer(
            "scipy", "convolve", lambda: signal.convolve(data, flipped, "same", "direct")
        )
    if products <= MAX_NDIMAGE_PRODUCTS:
        correlate = ndimage.correlate1d if data.ndim == 1 else ndimage.correlate
        yield ArrayPeer(
            "scipy", "ndimage", lambda: correlate(data, conjugated, output=output, mode="constant")
        )


def opencv_peers(data: ndarray, taps: ndarray) -> Iterator[ArrayPeer]:
    if cv2 and data.ndim == 2 and not np.iscomplexobj(data):
        filter2d, border, output = cv2.filter2D, cv2.BORDER_CONSTANT, np.empty_like(data)
        yield ArrayPeer(
            "opencv", "filter2D", lambda: filter2d(data, -1, taps, output, borderType=border)
        )


def layer_peers(workload: Workload, data: ndarray, taps: ndarray) -> Iterator[ArrayPeer]:
    """PyTorch gets the data in each layout beforehand, and may answer in it."""
    if not torch or any(axis.before != axis.after for axis in workload.axes):
        return
    convolve = getattr(torch.nn.functional, f"conv{len(workload.axes)}d")
    settings = {
        "stride": [axis.step for axis in workload.axes],
        "padding": [axis.before for axis in workload.axes],
        "dilation": [axis.dilation for axis in workload.axes],
        "groups": workload.groups,
    }
    planar = [torch.from_numpy(array) for array in (data, taps)]
    yield ArrayPeer("torch", "conv", lambda: convolve(*planar, **settings).numpy())
    if len(workload.axes) == 2:
        mixed = [tensor.to(memory_format=torch.channels_last) for tensor in planar]
        yield ArrayPeer("torch", "conv-nhwc", lambda: convolve(*mixed, **settings).numpy())


def array_peers(workload: Workload, data: ndarray, taps: ndarray) -> list[ArrayPeer]:
    if workload.is_plain_filtering and workload.batch == 1:
        return [*scipy_peers(data[0, 0], taps[0, 0]), *opencv_peers(data[0, 0], taps[0, 0])]
    return list(layer_peers(workload, data, taps))
