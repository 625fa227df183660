"""Element types. They go by NumPy's names, and follow NumPy's rules, in every framework."""

from functools import cache

import numpy as np

INTEGERS = frozenset(
    ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
)
HALVES = frozenset(["float16", "bfloat16"])
COMPLEX = frozenset(["complex64", "complex128"])
FLOATING = HALVES | COMPLEX | {"float32", "float64"}  # what the library computes in
SAMPLES = frozenset(["uint8", "int8", "uint16", "int16"])  # the integers that it loads and stores
NUMPY_DTYPES = (INTEGERS | FLOATING) - {"bfloat16"}
ITEM_SIZES = {"bfloat16": 2} | {name: np.dtype(name).itemsize for name in NUMPY_DTYPES}


def unsupported(dtype: object) -> NotImplementedError:
    return NotImplementedError(
        f"olaconv does not take arrays of type {dtype}; it takes booleans, integers, "
        "and real and complex numbers of up to double precision"
    )


@cache
def promote(first: str, second: str) -> str:
    if first == second:
        return first
    pair = {first, second}
    if "bfloat16" in pair and pair & {"bool", "int8", "uint8"}:
        return "bfloat16"
    return np.result_type(*("float32" if name == "bfloat16" else name for name in pair)).name


def floating(dtype: str) -> str:
    return "float64" if dtype in INTEGERS else dtype


def sum_dtype(dtype: str) -> str:
    """The type that sums are kept in."""
    return "float32" if dtype in HALVES else floating(dtype)


def filter_dtype(data: str, weights: str) -> str:
    """The type, of those that the library takes with this data, that the weights should have."""
    if weights in COMPLEX and data not in COMPLEX:
        raise TypeError(f"the weights are {weights}, so the data must be complex and not {data}")
    if weights == data or weights in COMPLEX:
        return data
    return {"complex64": "float32", "complex128": "float64"}.get(data, sum_dtype(data))


def bias_dtype(data: str, bias: str) -> str:
    """The same for a bias."""
    return bias if bias == data else sum_dtype(data)


@cache
def largest_magnitude(dtype: str) -> float:
    """A bound on the values of an integer type; infinity for other types."""
    if dtype not in INTEGERS:
        return float("inf")
    return 1.0 if dtype == "bool" else float(np.iinfo(dtype).max + 1)
