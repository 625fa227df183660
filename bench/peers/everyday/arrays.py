"""Calls in the style of SciPy and scikit-image: on CuPy arrays, or on the CPU on NumPy's."""

import math
from dataclasses import replace
from functools import partial

from peers.everyday.case import Array, Call, Case, Peer, Setting, Shape, calling, find
from peers.everyday.npp_peer import npp_filter
from peers.workload import ERROR_LIMITS

DTYPES = {
    "u8": "uint8",
    "u16": "uint16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
LEVELS = {"u8": 256, "u16": 4096}  # 16-bit cameras commonly fill 12 bits
SMALL_SIDES = {1: 2000, 2: 48, 3: 16}  # by rank
SMALL_TAPS = 7
LEAST_SIDE = 256
MAX_DIRECT_PRODUCTS = 3e11  # beyond this, one call of a direct peer takes seconds on a GPU
COMPOUND_LIMIT = 1e-3  # for several convolutions in float32, with divisions between them


def limit_of(dtype: str, passes: int = 1) -> float:
    """Each pass may round an integer the other way. Floats have both sides' errors."""
    return passes if dtype in LEVELS else 2 * ERROR_LIMITS[dtype]


def quartered(shape: Shape) -> Shape:
    """Halves the sides of a picture, or else quarters the first axis."""
    sides = [axis for axis, size in enumerate(shape) if size >= LEAST_SIDE][-2:]
    if len(sides) < 2:
        return (shape[0] // 4, *shape[1:])
    return tuple(size // 2 if axis in sides else size for axis, size in enumerate(shape))


class Source:
    """Seeded arrays, made on the device that uses them."""

    def __init__(self, setting: Setting) -> None:
        self.small, self.quarter = setting.small, setting.quarter
        self.random = setting.arrays.random.RandomState(1)

    def data_shape(self, shape: Shape) -> Shape:
        if self.small:
            return tuple(min(size, SMALL_SIDES[len(shape)]) for size in shape)
        return quartered(shape) if self.quarter else shape

    def filter_shape(self, shape: Shape) -> Shape:
        return tuple(min(size, SMALL_TAPS) for size in shape) if self.small else shape

    def noise(self, shape: Shape, dtype: str) -> Array:
        shape = self.data_shape(shape)
        if dtype in LEVELS:
            return self.random.randint(0, LEVELS[dtype], shape, "int32").astype(DTYPES[dtype])
        values = self.random.standard_normal(shape)
        if dtype.startswith("c"):
            values = values + 1j * self.random.standard_normal(shape)
        return values.astype(DTYPES[dtype])

    def brightness(self, shape: Shape) -> Array:
        return self.random.random_sample(self.data_shape(shape)).astype("float32")

    def blur(self, shape: Shape, dtype: str = "f32") -> Array:
        """Positive taps that sum to 1."""
        taps = self.random.random_sample(self.filter_shape(shape))
        return (taps / taps.sum()).astype(DTYPES[dtype])


def image(
    setting: Setting, shape: Shape, dtype: str, taps: Shape, taps_dtype: str = "", nans: int = 0
) -> Case:
    source = Source(setting)
    samples = source.noise(shape, dtype)
    weights = source.blur(taps, taps_dtype or ("f64" if dtype == "f64" else "f32"))
    if nans:
        count = min(nans, 3) if setting.small else nans
        samples.reshape(-1)[source.random.randint(0, samples.size, count)] = math.nan

    peers = []
    if samples.size * weights.size < MAX_DIRECT_PRODUCTS:
        direct = calling(f"{setting.scipy}.ndimage.correlate", samples, weights, mode="constant")
        peers.append(Peer(f"{setting.scipy_name}-ndimage", direct))
    # A bare FFT would spread a NaN over the whole result, and does not give integers.
    if dtype not in LEVELS and not nans and weights.size > 9:
        flipped = setting.arrays.flip(weights).astype(samples.dtype)
        by_fft = calling(f"{setting.scipy}.signal.fftconvolve", samples, flipped, "same")
        peers.append(Peer(f"{setting.scipy_name}-fft", by_fft))
    if dtype == "u8" and setting.on_gpu:
        peers.append(Peer("npp", partial(npp_filter, samples, weights), weights.shape[0] // 2))
    ours = calling("olaconv.ndimage.correlate", samples, weights, mode="constant")
    return Case(ours, peers, limit_of(dtype))


def ndimage_peers(setting: Setting, function: str, *arguments: object) -> list[Peer]:
    """cuCIM carries its own ndimage, whose separable filters are faster than CuPy's."""
    modules = {setting.scipy_name: f"{setting.scipy}.ndimage"}
    if setting.on_gpu:
        modules["cucim"] = "cucim.skimage._vendored.ndimage"
    return [
        Peer(name, calling(f"{module}.{function}", *arguments)) for name, module in modules.items()
    ]


def named_filter(setting: Setting, function: str, shape: Shape, *arguments: object) -> Case:
    samples = Source(setting).noise(shape, "f32")
    ours = calling(f"olaconv.ndimage.{function}", samples, *arguments)
    return Case(ours, ndimage_peers(setting, function, samples, *arguments), limit_of("f32"))


def gaussian(setting: Setting, shape: Shape, dtype: str, sigma: float, axes: Shape) -> Case:
    samples = Source(setting).noise(shape, dtype)
    sigmas = [sigma if axis in axes else 0 for axis in range(len(shape))]
    peers = ndimage_peers(setting, "gaussian_filter", samples, sigmas)
    ours = calling("olaconv.ndimage.gaussian_filter", samples, sigma, axes=axes)
    return Case(ours, peers, limit_of(dtype, len(axes)))


def signal(
    setting: Setting,
    shape: Shape,
    dtype: str,
    taps: Shape,
    mode: str = "full",
    axes: Shape | None = None,
) -> Case:
    if setting.quarter and not setting.small:  # a filter as long as the data shrinks with it
        sizes = zip(taps, shape, quartered(shape), strict=True)
        taps = tuple(new if span == old else span for span, old, new in sizes)
        shape, setting = quartered(shape), replace(setting, quarter=False)
    source = Source(setting)
    # Along an axis that is not convolved, the two operands must shrink alike.
    taps = tuple(
        shrunk if axes is None or axis in axes else taps[axis]
        for axis, shrunk in enumerate(source.filter_shape(taps))
    )
    operands = (source.noise(shape, dtype), source.noise(taps, dtype), mode, axes)
    peers = [
        Peer(f"{setting.scipy_name}-{way}", calling(f"{setting.scipy}.signal.{name}", *operands))
        for way, name in (("fft", "fftconvolve"), ("oa", "oaconvolve"))
    ]
    return Case(calling("olaconv.signal.fftconvolve", *operands), peers, limit_of(dtype))


def signal_case(setting: Setting, function: str, dtype: str, *arguments: object) -> Case:
    peer = Peer(setting.scipy_name, calling(f"{setting.scipy}.signal.{function}", *arguments))
    return Case(calling(f"olaconv.signal.{function}", *arguments), [peer], limit_of(dtype))


def resample(setting: Setting, shape: Shape, up: int, down: int) -> Case:
    samples = Source(setting).noise(shape, "f32")
    return signal_case(setting, "resample_poly", "f32", samples, up, down, len(shape) - 1)


def upfirdn(setting: Setting, length: int, dtype: str, taps: int, up: int, down: int) -> Case:
    source = Source(setting)
    operands = (source.blur((taps,)), source.noise((length,), dtype))
    return signal_case(setting, "upfirdn", dtype, *operands, up, down)


def skimage_case(
    setting: Setting, function: str, by_fft: Call, *arguments: object, **keywords: object
) -> Case:
    """`by_fft` gives the row a peer, and so a check, where scikit-image or cuCIM is missing."""
    theirs = calling(f"{setting.skimage}.{function}", *arguments, **keywords)
    peers = [Peer(f"{setting.scipy_name}-fft", lambda: by_fft), Peer(setting.skimage_name, theirs)]
    ours = calling(f"olaconv.image.{function.partition('.')[2]}", *arguments, **keywords)
    return Case(ours, peers, COMPOUND_LIMIT)


def match_template(setting: Setting, shape: Shape, side: int) -> Case:
    source, arrays = Source(setting), setting.arrays
    picture = source.brightness(shape)
    window = tuple(slice(size, 2 * size) for size in source.filter_shape((side,) * len(shape)))
    template = picture[window].copy()
    convolve = partial(find(f"{setting.scipy}.signal.fftconvolve"), mode="valid")

    def by_fft() -> Array:
        centred, ones = template - template.mean(), arrays.ones_like(template)
        spread = convolve(picture**2, ones) - convolve(picture, ones) ** 2 / template.size
        return convolve(picture, arrays.flip(centred)) / arrays.sqrt(spread * (centred**2).sum())

    return skimage_case(setting, "feature.match_template", by_fft, picture, template)


def richardson_lucy(setting: Setting, shape: Shape, taps: Shape, iterations: int) -> Case:
    source, arrays = Source(setting), setting.arrays
    observed, psf = source.brightness(shape), source.blur(taps)
    convolve = partial(find(f"{setting.scipy}.signal.fftconvolve"), mode="same")

    def by_fft() -> Array:
        estimate = arrays.full_like(observed, 0.5)
        for _ in range(iterations):
            estimate *= convolve(observed / convolve(estimate, psf), arrays.flip(psf))
        return estimate

    function = "restoration.richardson_lucy"
    return skimage_case(setting, function, by_fft, observed, psf, iterations, clip=False)
