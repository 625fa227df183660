"""Fast convolution of NumPy, PyTorch and CuPy arrays, on the CPU or an NVIDIA GPU.

`olaconv.signal`, `olaconv.ndimage` and `olaconv.nn` stand in for the convolutions of
`scipy.signal`, `scipy.ndimage` and `torch.nn.functional`, and `olaconv.image` for some of OpenCV,
astropy and scikit-image. `Plan` is for repeated work, and `Streaming` for signals that arrive a
block at a time.
"""

from . import _olaconv, image, ndimage, nn, signal
from ._execution.cache import CacheInfo, cache_clear, cache_info, set_cache_limits
from ._execution.options import cuda_available, options, set_default_options
from ._execution.threads import register_with_threadpoolctl as _register_with_threadpoolctl
from ._stateful.plan import Plan
from ._stateful.streaming import Streaming

__version__ = _olaconv.version()
_register_with_threadpoolctl()

__all__ = [
    "CacheInfo",
    "Plan",
    "Streaming",
    "cache_clear",
    "cache_info",
    "cuda_available",
    "image",
    "ndimage",
    "nn",
    "options",
    "set_cache_limits",
    "set_default_options",
    "signal",
]
