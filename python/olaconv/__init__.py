"""Fast convolution of NumPy, PyTorch and CuPy arrays, on the CPU or an NVIDIA GPU.

`olaconv.signal`, `olaconv.ndimage` and `olaconv.nn` stand in for the convolutions of
`scipy.signal`, `scipy.ndimage` and `torch.nn.functional`. `Plan` is for repeated work, and
`Streaming` for signals that arrive a block at a time.
"""

from . import _olaconv, ndimage, nn, signal
from ._cache import CacheInfo, cache_clear, cache_info, set_cache_limits
from ._options import cuda_available, options, set_default_options
from ._plan import Plan
from ._streaming import Streaming
from ._threads import register_with_threadpoolctl as _register_with_threadpoolctl

__version__ = _olaconv.version()
_register_with_threadpoolctl()

__all__ = [
    "CacheInfo",
    "Plan",
    "Streaming",
    "cache_clear",
    "cache_info",
    "cuda_available",
    "ndimage",
    "nn",
    "options",
    "set_cache_limits",
    "set_default_options",
    "signal",
]
