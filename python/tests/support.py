"""The kinds of array that tests run on, and comparisons."""

import importlib
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pytest

import olaconv
from olaconv._execution import cache


def lacking(what: str) -> NoReturn:
    if os.environ.get("OLACONV_REQUIRE_GPU") == "1":
        pytest.fail(f"this test needs {what}")
    pytest.skip(f"needs {what}")


def need(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        lacking(module)


def need_gpu() -> None:
    if not olaconv.cuda_available():
        lacking("a GPU")


@dataclass(frozen=True)
class Kind:
    """NumPy's arrays, PyTorch's on a device, or CuPy's."""

    library: str
    device: str

    def __str__(self) -> str:
        return f"{self.library}-{self.device}"

    @property
    def module(self) -> Any:
        if self.device == "cuda":
            need_gpu()
        return need(self.library)

    def array(self, values: Any) -> Any:
        module = self.module
        if self.library == "torch":
            return module.tensor(np.array(values), device=self.device)
        return module.array(values)

    def to_numpy(self, array: Any) -> Any:
        """Checks that the array is of this kind."""
        if self.library == "torch":
            assert isinstance(array, self.module.Tensor) and array.device.type == self.device
            return array.cpu().numpy()
        assert isinstance(array, self.module.ndarray)
        return array.get() if self.library == "cupy" else array


NUMPY, CUPY = Kind("numpy", "cpu"), Kind("cupy", "cuda")
TORCH_CPU, TORCH_CUDA = Kind("torch", "cpu"), Kind("torch", "cuda")

on_every_kind = pytest.mark.parametrize("kind", [NUMPY, TORCH_CPU, TORCH_CUDA, CUPY], ids=str)
on_the_gpu = pytest.mark.parametrize("kind", [TORCH_CUDA, CUPY], ids=str)
on_torch = pytest.mark.parametrize("kind", [TORCH_CPU, TORCH_CUDA], ids=str)


def new_stream(kind: Kind) -> tuple[Any, Any]:
    """One that does not wait for the default stream, and a context that makes it current."""
    cuda = kind.module.cuda
    if kind is CUPY:
        stream = cuda.Stream(non_blocking=True)
        return stream, stream
    stream = cuda.Stream()
    return stream, cuda.stream(stream)


def run_program(program: str, **environment: str) -> str:
    """Runs it in a new interpreter, which must end well and write no error. Returns its output."""
    imports = "import os, sys, threading, time, numpy as np, olaconv\n"
    ended = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", imports + textwrap.dedent(program)],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | environment,
    )
    assert (ended.returncode, ended.stderr) == (0, ""), ended.stderr
    return ended.stdout.strip()


def planned_algorithms() -> set[str]:
    """Those of the plans in the cache."""
    return {entry.plan.algorithm for entry in cache._cache.sizes}


def random_array(random: np.random.Generator, shape: Any, dtype: Any = "float64") -> Any:
    kind = np.dtype(dtype).kind
    if kind in "biu":
        return random.integers(-9 if kind == "i" else 0, 2 if kind == "b" else 10, shape, dtype)
    values = random.standard_normal(shape)
    return np.asarray(values + 1j * random.standard_normal(shape) if kind == "c" else values, dtype)


def assert_matches(actual: Any, expected: Any, context: object = "", precision: Any = None) -> None:
    """The same type, shape and non-finite values; and the rest to 50 roundings of the largest."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, str(context))
        return
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    tolerance = 50 * np.finfo(precision or expected.dtype).eps * scale
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=str(context))
