"""The plans that the functions keep between calls.

A call claims an entry, and makes another if all for its problem are claimed. An entry stays with
one CUDA stream, so a change of its filter is ordered after the work that read the old one.
"""

import itertools
import math
import operator
import os
import threading
from collections.abc import Hashable
from typing import NamedTuple

from . import _core
from ._dtypes import ITEM_SIZES, widened
from ._framework import Framework
from ._options import Options, placed
from ._problem import Problem, Tensor

_PER_THREAD_STREAM = 2  # cudaStreamPerThread: one address for many streams
_STAGING_BYTES = 64 << 20  # about the most that host arrays pass through, on either side


def _packed_bytes(tensor: Tensor) -> int:
    return math.prod(tensor.shape) * ITEM_SIZES[tensor.dtype]


def execute(
    framework: Framework, plan: _core.Plan, taps: _core.Filter, x: int, y: int, stream: int
) -> None:
    size = plan.callers_workspace_size
    if size == 0:
        plan.execute(taps, x, y, 0, stream)
        return
    # The allocator lends a freed block only to later work on the same stream.
    workspace = framework.empty((size,), "uint8")
    plan.execute(taps, x, y, framework.address(workspace), stream)


class Entry:
    """A plan, with the filter of its last call. It starts out claimed."""

    def __init__(self, framework: Framework, problem: Problem, options: Options) -> None:
        self.plan = _core.Plan(problem, options)
        self.taps: _core.Filter | None = None
        self.lock, self.last_use = threading.Lock(), 0
        self.lock.acquire()
        self.stream_owner = framework.stream_owner()

        # Host weights are compared with a copy, which costs less than transforming them again.
        # Reading a GPU's would make the host wait, so those are prepared on every call.
        self.span = problem.filter.span()
        self.compares = not problem.on_gpu and len(self.span) <= 4 * _packed_bytes(problem.filter)
        bias_item = ITEM_SIZES[widened(problem.input.dtype)]
        self.bias_bytes = problem.has_bias * problem.filter.shape[0] * bias_item
        self.last_values = self.last_bias = b""

        self.bytes = self.plan.filter_size + self.compares * len(self.span)
        if not problem.on_gpu:
            self.bytes += self.plan.workspace_size
        if not problem.on_gpu and self.plan.backend == "cuda":
            traffic = _packed_bytes(problem.input) + _packed_bytes(problem.output)
            self.bytes += 2 * min(traffic, _STAGING_BYTES) + len(self.span)

    def prepare(self, values: int, bias: int, stream: int) -> _core.Filter:
        taps, start = self.taps, values + self.span.start
        if (
            taps is not None
            and self.compares
            and _core.holds(start, self.last_values)
            and (not bias or _core.holds(bias, self.last_bias))
        ):
            return taps
        self.taps = None  # until it is whole again
        if taps is None:
            taps = _core.Filter(self.plan, values, bias, stream)
        else:
            taps.update(values, bias, stream)
        if self.compares:
            self.last_values = _core.copy_of(start, len(self.span))
            self.last_bias = _core.copy_of(bias, self.bias_bytes)
        self.taps = taps
        return taps


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    entries: int
    bytes: int
    max_entries: int
    max_bytes: int


class Cache:
    def __init__(self) -> None:
        self.max_entries, self.max_bytes = 32, 1 << 30
        self.start_afresh()

    def start_afresh(self) -> None:
        """In a forked child, locks may be held and a GPU's plans are of no use."""
        self.lock = threading.Lock()  # for changing the table, whose tuples are safe to read
        self.table: dict[Hashable, tuple[Entry, ...]] = {}
        self.clock = itertools.count()
        self.hits = self.misses = 0

    def claim(self, key: Hashable) -> Entry | None:
        for entry in self.table.get(key, ()):
            if entry.lock.acquire(False):
                entry.last_use = next(self.clock)
                self.hits += 1
                return entry
        self.misses += 1
        return None

    def add(self, key: Hashable, entry: Entry) -> None:
        if entry.bytes <= self.max_bytes:
            entry.last_use = next(self.clock)
            with self.lock:
                self.table[key] = (*self.table.get(key, ()), entry)
            self.shrink(self.max_entries, self.max_bytes)

    def entries(self) -> list[tuple[Hashable, Entry]]:
        """Under the lock."""
        return [(key, entry) for key, entries in self.table.items() for entry in entries]

    def shrink(self, max_entries: int, max_bytes: int) -> None:
        """An entry that is running lives until its call ends."""
        with self.lock:
            # The list outlives the lock, since destroying a plan may wait for a GPU.
            newest_first = sorted(self.entries(), key=lambda pair: -pair[1].last_use)
            totals = itertools.accumulate(entry.bytes for _, entry in newest_first)
            kept = min(max_entries, sum(total <= max_bytes for total in totals))
            table: dict[Hashable, tuple[Entry, ...]] = {}
            for key, entry in newest_first[:kept]:
                table[key] = (*table.get(key, ()), entry)
            self.table = table


_cache = Cache()
os.register_at_fork(after_in_child=_cache.start_afresh)


class Recipe:
    """Runs one problem, with a plan from the cache."""

    def __init__(self, framework: Framework, problem: Problem, options: Options) -> None:
        self.framework, self.problem = framework, problem
        self.options = placed(options, framework.gpu)._replace(filter_use="once")
        # Unlike a tuple, this hashes once; and unlike a NaN fill, it equals itself.
        self.name = repr((problem, self.options))

    def run(self, x: int, values: int, bias: int, y: int) -> None:
        framework = self.framework
        stream = framework.stream()
        if stream and framework.is_capturing():
            raise RuntimeError(
                "a CUDA graph would outlive the cache's plan; capture an olaconv.Plan instead"
            )
        key = (self.name, stream, stream == _PER_THREAD_STREAM and threading.current_thread())
        entry = _cache.claim(key)
        if entry is None:
            entry = Entry(framework, self.problem, self.options)
            _cache.add(key, entry)
        try:
            execute(framework, entry.plan, entry.prepare(values, bias, stream), x, y, stream)
        finally:
            entry.lock.release()


def cache_info() -> CacheInfo:
    """The state of the functions' plan cache."""
    with _cache.lock:
        sizes = [entry.bytes for _, entry in _cache.entries()]
    limits = _cache.max_entries, _cache.max_bytes
    return CacheInfo(_cache.hits, _cache.misses, len(sizes), sum(sizes), *limits)


def cache_clear() -> None:
    """Frees the cached plans, and zeroes the counts of hits and misses."""
    _cache.shrink(0, 0)
    _cache.hits = _cache.misses = 0


def set_cache_limits(*, max_entries: int | None = None, max_bytes: int | None = None) -> None:
    """Changes the limits that are given. Either at 0 turns the cache off."""
    entries = _cache.max_entries if max_entries is None else operator.index(max_entries)
    size = _cache.max_bytes if max_bytes is None else operator.index(max_bytes)
    if entries < 0 or size < 0:
        raise ValueError(f"the limits are {entries} entries and {size} bytes; one is negative")
    _cache.max_entries, _cache.max_bytes = entries, size
    _cache.shrink(entries, size)
