"""Calls on NumPy arrays, against the OpenCV function that gives the same picture."""

from functools import partial

import torch

from peers.everyday.arrays import COMPOUND_LIMIT, Source, limit_of
from peers.everyday.case import Call, Case, MissingError, Peer, Setting, Shape, calling, load

BORDER_REFLECT = 2  # SciPy's "reflect"
TM_CCOEFF_NORMED = 5
SAME_DEPTH = -1


def opencv(setting: Setting, function: str, *arguments: object, **keywords: object) -> list[Peer]:
    """It gets PyTorch's number of threads, which follows OMP_NUM_THREADS as olaconv's does."""
    if setting.on_gpu:
        raise MissingError("OpenCV is compared only with --backend cpu")

    def prepare() -> Call:
        cv2 = load("cv2")
        cv2.setNumThreads(torch.get_num_threads())
        return partial(getattr(cv2, function), *arguments, **keywords)

    return [Peer("opencv", prepare)]


def filter2d(setting: Setting, shape: Shape, dtype: str, side: int) -> Case:
    source = Source(setting)
    samples, weights = source.noise(shape, dtype), source.blur((side, side))
    peers = opencv(setting, "filter2D", samples, SAME_DEPTH, weights)
    return Case(calling("olaconv.image.filter2d", samples, weights), peers, limit_of(dtype))


def separable(setting: Setting, shape: Shape, dtype: str, side: int) -> Case:
    """olaconv gets the whole kernel, and finds its factors."""
    source = Source(setting)
    samples, down, across = source.noise(shape, dtype), source.blur((side,)), source.blur((side,))
    peers = opencv(setting, "sepFilter2D", samples, SAME_DEPTH, across, down)
    ours = calling("olaconv.image.filter2d", samples, down[:, None] * across)
    return Case(ours, peers, limit_of(dtype))


def gaussian(setting: Setting, shape: Shape, dtype: str, sigma: float) -> Case:
    """With SciPy's number of taps. On bytes, OpenCV has taps of 8 bits, and SciPy truncates."""
    samples, side = Source(setting).noise(shape, dtype), 2 * int(4 * sigma + 0.5) + 1
    peers = opencv(setting, "GaussianBlur", samples, (side, side), sigma, borderType=BORDER_REFLECT)
    ours = calling("olaconv.ndimage.gaussian_filter", samples, sigma, axes=(0, 1))
    return Case(ours, peers, limit_of(dtype, passes=3))


def sobel(setting: Setting, shape: Shape) -> Case:
    samples = Source(setting).noise(shape, "f32")
    peers = opencv(setting, "Sobel", samples, SAME_DEPTH, 1, 0, borderType=BORDER_REFLECT)
    return Case(calling("olaconv.ndimage.sobel", samples), peers, limit_of("f32"))


def match_template(setting: Setting, shape: Shape, side: int) -> Case:
    source = Source(setting)
    picture = source.brightness(shape)
    height, width = source.filter_shape((side, side))
    template = picture[height : 2 * height, width : 2 * width].copy()
    peers = opencv(setting, "matchTemplate", picture, template, TM_CCOEFF_NORMED)
    return Case(calling("olaconv.image.match_template", picture, template), peers, COMPOUND_LIMIT)
