"""The plans that the functions keep between calls.

A call claims an entry, and makes another if all for its problem are claimed. An entry stays with
one CUDA stream, so a change of its filter is ordered after the work that read the old one.
"""

import itertools
import operator
import os
import threading
from collections.abc import Hashable
from typing import NamedTuple

from .. import _olaconv
from .._cuda.graphs import Capture, capture_on, free_released
from .._frameworks.base import Framework
from .._problem.structs import Options, Problem
from .entry import Entry
from .options import placed
from .plans import execute

_PER_THREAD_STREAM = 2  # cudaStreamPerThread: one address for many streams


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
        self.start_afresh()

    def start_afresh(self) -> None:
        """In a forked child, locks may be held and a GPU's plans are of no use."""
        self.lock = threading.RLock()  # for changing the table, whose tuples are safe to read
        self.table: dict[str, tuple[Entry, ...]] = {}
        self.sizes: dict[Entry, tuple[str, int]] = {}  # each entry's name and bytes
        self.bytes = 0
        self.clock = itertools.count()
        self.hits = self.misses = 0

    def claim(self, name: str, lane: Hashable) -> Entry | None:
        for entry in self.table.get(name, ()):
            if entry.lane == lane and entry.lock.acquire(False):
                entry.last_use = next(self.clock)
                self.hits += 1
                return entry
        self.misses += 1
        return None

    def most_filters(self, entry: Entry) -> int:
        room = (self.max_bytes - entry.own_bytes) // max(entry.filter_bytes, 1)
        return max(min(room, self.max_entries), 1)

    def record(self, name: str, entry: Entry) -> None:
        """Adds an entry, or notes its new size."""
        size = entry.bytes
        if size > self.max_bytes or self.sizes.get(entry) == (name, size):
            return
        entry.last_use = next(self.clock)
        with self.lock:
            if entry not in self.sizes:
                self.table[name] = (*self.table.get(name, ()), entry)
            self.bytes += size - self.sizes.get(entry, (name, 0))[1]
            self.sizes[entry] = name, size
        self.shrink(self.max_entries, self.max_bytes)

    def shrink(self, max_entries: int, max_bytes: int) -> None:
        """An entry that is running lives until its call ends."""
        dropped = []  # which outlive the lock, since destroying a plan may wait for a GPU
        with self.lock:
            while len(self.sizes) > max_entries or self.bytes > max_bytes:
                dropped.append(oldest := min(self.sizes, key=operator.attrgetter("last_use")))
                name, size = self.sizes.pop(oldest)
                self.bytes -= size
                if others := tuple(entry for entry in self.table[name] if entry is not oldest):
                    self.table[name] = others
                else:
                    del self.table[name]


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
        if framework.gpu is not None and (capture := capture_on(stream)):
            entry = self._entry_of(capture, stream)
            execute(framework, entry.plan, entry.prepare(0, values, bias, stream, 1), x, y, stream)
            return
        lane = threading.current_thread() if stream == _PER_THREAD_STREAM else stream
        entry = _cache.claim(self.name, lane) or self._new_entry(lane)
        try:
            mark, ready = entry.find(values, bias)
            if ready is None:
                ready = entry.prepare(mark, values, bias, stream, _cache.most_filters(entry))
                _cache.record(self.name, entry)
            execute(framework, entry.plan, ready, x, y, stream)
        finally:
            entry.lock.release()

    def _new_entry(self, lane: Hashable) -> Entry:
        """A plan for host arrays runs one call at a time, but streams can share one."""
        others = _cache.table.get(self.name) if self.problem.on_gpu else None
        plan = others[0].plan if others else _olaconv.Plan(self.problem, self.options)
        return Entry(plan, self.problem, lane, self.framework.stream_owner())

    def _entry_of(self, capture: Capture, stream: int) -> Entry:
        """A graph may run beside any other call, so it has filters of its own."""
        key = self.name, stream
        if key not in capture.entries:
            capture.entries[key] = self._new_entry(stream)
        entry: Entry = capture.entries[key]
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
