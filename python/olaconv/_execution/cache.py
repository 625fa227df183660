"""The plans that the functions keep between calls.

A call locks an entry, and makes another if all those for its problem are locked. An entry stays
with one CUDA stream, so a change of its filter is ordered after the work that read the old one.
"""

import operator
import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from .. import _olaconv
from .._cuda.graphs import Capture, capture_on, free_released
from .._frameworks.base import Framework
from .._problem.structs import Options, Problem
from .constants import Constant
from .entry import UNKNOWN, CacheEntry
from .options import for_device
from .plans import execute

_PER_THREAD_STREAM = 2  # cudaStreamPerThread: one handle for a different stream in each thread

Key = bytes  # of a problem and its options


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    entries: int
    bytes: int
    max_entries: int
    max_bytes: int


class Cache:
    def __init__(self) -> None:
        self.max_entries, self.max_bytes = 1024, 1 << 30
        self.reset()

    def reset(self) -> None:
        """A forked child starts empty: locks may be held, and a GPU's plans are of no use."""
        self.lock = threading.RLock()  # for writers; readers see whole tuples without it
        self.table: dict[Key, tuple[CacheEntry, ...]] = {}
        # Each entry's problem_key and bytes, with the least recently used first.
        self.sizes: OrderedDict[CacheEntry, tuple[Key, int]] = OrderedDict()
        self.bytes = 0
        self.hits = self.misses = 0

    def acquire(self, problem_key: Key, stream_key: Hashable) -> CacheEntry | None:
        for entry in self.table.get(problem_key, ()):
            if entry.stream_key == stream_key and entry.lock.acquire(False):
                try:  # noqa: SIM105, since `suppress` takes a microsecond
                    self.sizes.move_to_end(entry)
                except KeyError:  # another thread has just dropped it
                    pass
                self.hits += 1
                return entry
        self.misses += 1
        return None

    def most_filters(self, entry: CacheEntry) -> int:
        """How many filters the limits allow one entry."""
        room = (self.max_bytes - entry.own_bytes) // max(entry.filter_bytes, 1)
        return max(min(room, self.max_entries), 1)

    def record(self, problem_key: Key, entry: CacheEntry) -> None:
        """Adds an entry, or notes its new size."""
        size = entry.bytes
        if size > self.max_bytes or self.sizes.get(entry) == (problem_key, size):
            return
        with self.lock:
            if entry not in self.sizes:
                self.table[problem_key] = (*self.table.get(problem_key, ()), entry)
            self.bytes += size - self.sizes.get(entry, (problem_key, 0))[1]
            self.sizes[entry] = problem_key, size
        self.shrink(self.max_entries, self.max_bytes)

    def shrink(self, max_entries: int, max_bytes: int) -> None:
        """An entry that is running lives until its call ends."""
        dropped = []  # which outlive the lock, since destroying a plan may wait for a GPU
        with self.lock:
            while len(self.sizes) > max_entries or self.bytes > max_bytes:
                oldest, (problem_key, size) = self.sizes.popitem(last=False)
                dropped.append(oldest)
                self.bytes -= size
                if others := tuple(
                    entry for entry in self.table[problem_key] if entry is not oldest
                ):
                    self.table[problem_key] = others
                else:
                    del self.table[problem_key]


_cache = Cache()
os.register_at_fork(after_in_child=_cache.reset)


@lru_cache(maxsize=64)
def _options_and_key(options: Options, gpu: int | None) -> tuple[Options, Key]:
    options = for_device(options, gpu)._replace(filter_use="once")
    return options, repr(options).encode()


class CachedConvolution:
    """Runs one problem, with a plan from the cache."""

    def __init__(self, framework: Framework, problem: Problem, options: Options) -> None:
        self.framework, self.problem = framework, problem
        self.options, options_key = _options_and_key(options, framework.gpu)
        # Bytes keep their hash, where a tuple is hashed at every look-up. And a tuple with a NaN
        # fill would not equal its copies.
        self.problem_key = _olaconv.bytes_of(problem) + options_key

    def run(self, x: int, values: int, bias: int, y: int, constant: Constant | None = None) -> None:
        """Takes the addresses of the input, the weights, the bias or 0, and the output.

        `constant` is what holds the weights, if they never change and there is no bias.
        """
        framework = self.framework
        stream = framework.stream()
        if framework.gpu is not None and (capture := capture_on(stream)):
            capture.kept.append(constant)
            entry = self._entry_of(capture, stream)
            prepared = entry.prepare(UNKNOWN, values, bias, stream, 1)
            execute(framework, entry.plan, prepared, x, y, stream)
            return
        stream_key = threading.current_thread() if stream == _PER_THREAD_STREAM else stream
        entry = _cache.acquire(self.problem_key, stream_key) or self._new_entry(stream_key)
        try:
            if not (entry.compares or constant) and (unknown := entry.filters.get(UNKNOWN)):
                execute(framework, entry.plan, unknown.prepared, x, y, stream, values, bias)
            elif entry.keeps_no_filter and self.options.effort == "estimate":
                _cache.record(self.problem_key, entry)
                _olaconv.convolve(self.problem, self.options, x, values, bias, y)
            else:
                prepared = self._filter_for(entry, values, bias, stream, constant)
                execute(framework, entry.plan, prepared, x, y, stream)
        finally:
            entry.lock.release()

    def _filter_for(
        self, entry: CacheEntry, values: int, bias: int, stream: int, constant: Constant | None
    ) -> _olaconv.Filter:
        fingerprint, prepared = entry.find(values, bias, constant.identity if constant else UNKNOWN)
        if prepared is None:
            prepared = entry.prepare(fingerprint, values, bias, stream, _cache.most_filters(entry))
            _cache.record(self.problem_key, entry)
            if constant and constant.stream != stream:
                self.framework.synchronise()  # so that it may be freed at any time
        return prepared

    def _new_entry(self, stream_key: Hashable) -> CacheEntry:
        """Entries for a GPU's arrays share a plan. One for host arrays runs a call at a time."""
        others = _cache.table.get(self.problem_key) if self.problem.on_gpu else None
        plan = others[0].plan if others else _olaconv.Plan(self.problem, self.options)
        return CacheEntry(plan, self.problem, stream_key, self.framework.stream_owner())

    def _entry_of(self, capture: Capture, stream: int) -> CacheEntry:
        """A graph may run beside any other call, so it has filters of its own."""
        key = self.problem_key, stream
        if key not in capture.entries:
            capture.entries[key] = self._new_entry(stream)
        entry: CacheEntry = capture.entries[key]
        return entry


def cache_info() -> CacheInfo:
    """The state of the functions' plan cache."""
    limits = _cache.max_entries, _cache.max_bytes
    return CacheInfo(_cache.hits, _cache.misses, len(_cache.sizes), _cache.bytes, *limits)


def cache_clear() -> None:
    """Frees the cached plans, and zeroes the counts of hits and misses."""
    _cache.shrink(0, 0)
    _cache.hits = _cache.misses = 0
    free_released()


def set_cache_limits(*, max_entries: int | None = None, max_bytes: int | None = None) -> None:
    """Changes the limits that are given. Either at 0 turns the cache off."""
    entries = _cache.max_entries if max_entries is None else operator.index(max_entries)
    size = _cache.max_bytes if max_bytes is None else operator.index(max_bytes)
    if entries < 0 or size < 0:
        raise ValueError(f"the limits are {entries} entries and {size} bytes; one is negative")
    _cache.max_entries, _cache.max_bytes = entries, size
    _cache.shrink(entries, size)
