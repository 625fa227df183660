"""NPP's filter for 8-bit images of one or three channels, with float32 taps."""

from ctypes import c_int, c_void_p
from functools import partial

from peers.everyday.case import Array, Call, MissingError, find, load
from peers.gpu.npp_peer import BORDER_REPLICATE, Pair, StreamContext, current_context, load_library


def npp_filter(image: Array, weights: Array) -> Call:
    cupy, channels = load("cupy"), image.shape[2] if image.ndim == 3 else 1
    try:
        function = getattr(load_library(), f"nppiFilterBorder32f_8u_C{channels}R_Ctx")
    except OSError as failure:
        raise MissingError(str(failure)) from failure
    function.argtypes = (
        *(c_void_p, c_int, Pair, Pair),  # source, pitch, size, offset
        *(c_void_p, c_int, Pair),  # destination, pitch, size
        *(c_void_p, Pair, Pair),  # taps, size, anchor
        *(c_int, StreamContext),
    )
    pitch, size, offset = image.strides[0], Pair(image.shape[1], image.shape[0]), Pair(0, 0)
    rows, columns = weights.shape[:2]
    taps_size, anchor = Pair(columns, rows), Pair(columns // 2, rows // 2)
    context = current_context()

    def apply(taps: Array) -> Array:
        output = cupy.empty_like(image)
        status = function(
            *(image.data.ptr, pitch, size, offset),
            *(output.data.ptr, pitch, size),
            *(taps.data.ptr, taps_size, anchor),
            *(BORDER_REPLICATE, context),
        )
        if status < 0:
            raise RuntimeError(f"NPP returned status {status}")
        return output

    # The order of NPP's taps varies with their number, so both are tried on a patch.
    expected = find("cupyx.scipy.ndimage.correlate")(image, weights, mode="constant")
    patch = (slice(rows, 2 * rows), slice(columns, 2 * columns))

    def error(taps: Array) -> int:
        return int(abs(apply(taps)[patch].astype("int32") - expected[patch]).sum())

    return partial(apply, min((weights[::-1, ::-1].copy(), weights), key=error))
