"""Weights whose values the host knows, such as a Gaussian's, or NumPy's beside a GPU's array.

A GPU's own weights must be prepared on every call, since they may have changed. These are uploaded
and prepared once.
"""

import itertools
from typing import NamedTuple

import numpy as np

from .. import _olaconv
from .._frameworks.base import NUMPY, Array, Framework
from .._problem.structs import Shape

_identities = itertools.count(1)


class Known(NamedTuple):
    """Stands where the weights' signature would, so that a job is memoised on their values."""

    dtype: str
    shape: Shape
    data: bytes  # in C order; or for a separable filter, its factors one after another

    @classmethod
    def of(cls, values: Array) -> "Known":
        return cls(NUMPY.names[values.dtype], values.shape, values.tobytes())

    @classmethod
    def of_factors(cls, factors: list[Array]) -> "Known":
        values = np.concatenate(factors)
        return cls(values.dtype.name, tuple(map(len, factors)), values.tobytes())

    def values(self) -> Array:
        return np.frombuffer(self.data, self.dtype)

    def factors(self) -> list[Array]:
        return np.split(self.values(), np.cumsum(self.shape)[:-1])

    def cast(self, dtype: str) -> "Known":
        if dtype == self.dtype:
            return self
        return Known(dtype, self.shape, self.values().astype(dtype).tobytes())


class Constant:
    """Values in a device's memory, which never change."""

    def __init__(self, framework: Framework, dtype: str, data: bytes) -> None:
        self.identity = next(_identities)
        self.stream = framework.stream()  # its allocator knows of no use on another
        if framework.gpu is None:
            self.memory, self.address = data, _olaconv.address_of(data)
        else:
            self.memory = framework.as_array(np.frombuffer(data, dtype))
            self.address = framework.address(self.memory)
            framework.synchronise()  # any stream may now read them
