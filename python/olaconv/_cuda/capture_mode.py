"""Lets a thread allocate and wait while another thread captures a CUDA graph.

A capture in CUDA's global mode is invalidated by such a call from any thread, unless that thread
is in the relaxed mode. The library relaxes its own calls; this is for those made to a framework.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED
_INVALID_CONTEXT = 201  # CUDA_ERROR_INVALID_CONTEXT


@cache
def _driver() -> ctypes.CDLL:
    """A framework has loaded and initialised it, if there is an array on a GPU."""
    return ctypes.CDLL("libcuda.so.1")


def _check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"cannot change the thread's capture mode: CUDA driver error {status}")


@contextmanager
def _primary_context(gpu: int) -> Iterator[None]:
    driver, device, context = _driver(), ctypes.c_int(), ctypes.c_void_p()
    _check(driver.cuDeviceGet(ctypes.byref(device), gpu))
    _check(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
    try:
        _check(driver.cuCtxPushCurrent_v2(context))
        yield
        _check(driver.cuCtxPopCurrent_v2(ctypes.byref(context)))
    finally:
        driver.cuDevicePrimaryCtxRelease_v2(device)


def _exchange_mode(gpu: int, new_mode: int) -> int:
    """Returns the mode that the thread had."""
    exchange, mode = _driver().cuThreadExchangeStreamCaptureMode, ctypes.c_int(new_mode)
    status = exchange(ctypes.byref(mode))
    if status == _INVALID_CONTEXT:  # a thread has none before its first call to CUDA's runtime
        with _primary_context(gpu):
            status = exchange(ctypes.byref(mode))
    _check(status)
    return mode.value


@contextmanager
def relaxed_capture_mode(gpu: int | None) -> Iterator[None]:
    """Does nothing for arrays on the host."""
    if gpu is None:
        yield
        return
    previous = _exchange_mode(gpu, _RELAXED)
    try:
        yield
    finally:
        _exchange_mode(gpu, previous)
