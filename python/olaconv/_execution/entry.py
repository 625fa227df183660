"""A plan with the filters that have been prepared for it."""

import threading
from collections.abc import Hashable
from typing import NamedTuple

from .. import _olaconv
from .._problem.dtypes import ITEM_SIZES, sum_dtype
from .._problem.structs import Problem
from .plans import packed_bytes, plan_bytes


class _Known(NamedTuple):
    """A filter, with a copy of the weights that it was prepared from and their address."""

    taps: _olaconv.Filter
    values: bytes
    bias: bytes
    address: int


class CacheEntry:
    """It serves one call at a time, and starts out claimed.

    Reading a GPU's weights would make the host wait, so one filter is prepared again on every call.
    Host weights are compared with copies, which costs less than transforming them, and each set
    that recurs keeps a filter of its own.
    """

    def __init__(
        self, plan: _olaconv.Plan, problem: Problem, stream_key: Hashable, owner: object
    ) -> None:
        self.plan, self.stream_key, self.stream_owner = plan, stream_key, owner
        self.lock, self.last_use = threading.Lock(), 0
        self.lock.acquire()

        self.span = problem.filter.span()
        self.compares = not problem.on_gpu and len(self.span) <= 4 * packed_bytes(problem.filter)
        bias_item = ITEM_SIZES[sum_dtype(problem.input.dtype)]
        self.bias_bytes = problem.has_bias * problem.filter.shape[0] * bias_item
        self.filters: dict[int, _Known] = {}  # by the weights' fingerprint, the oldest first
        self.displaced: set[int] = set()  # fingerprints whose filter was given to other weights

        is_staged = not problem.on_gpu and plan.backend == "cuda"
        copies = self.compares + 2 * is_staged
        self.filter_bytes = plan.filter_size + copies * len(self.span)
        self.own_bytes = plan_bytes(plan, problem)

    @property
    def bytes(self) -> int:
        return self.own_bytes + max(len(self.filters), 1) * self.filter_bytes

    def find(self, values: int, bias: int) -> tuple[int, _olaconv.Filter | None]:
        """The weights' fingerprint, and their filter if it is ready."""
        if not self.compares:
            return 0, None
        start = values + self.span.start
        mark = _olaconv.fingerprint(start, len(self.span))
        if bias:
            mark += _olaconv.fingerprint(bias, self.bias_bytes)
        known = self.filters.get(mark)
        if (
            known
            and _olaconv.equals_copy(start, known.values)
            and (not bias or _olaconv.equals_copy(bias, known.bias))
        ):
            return mark, known.taps
        return mark, None

    def prepare(self, mark: int, values: int, bias: int, stream: int, most: int) -> _olaconv.Filter:
        """`most` is how many filters the entry may have."""
        # The filter stays out of the table until it is whole again.
        old = self.filters.pop(mark, None) or self._displace(mark, values, most)
        if old:
            old.taps.update(values, bias, stream)
        taps = old.taps if old else _olaconv.Filter(self.plan, values, bias, stream)
        copies = b"", b""
        if self.compares:
            start = values + self.span.start
            copies = (
                _olaconv.copy_of(start, len(self.span)),
                _olaconv.copy_of(bias, self.bias_bytes),
            )
        self.filters[mark] = _Known(taps, *copies, values)
        return taps

    def _displace(self, mark: int, address: int, most: int) -> _Known | None:
        """Gives up the filter that new weights should take, or None if they need another.

        New weights at an old address have usually replaced the old ones. But converted copies of
        several arrays also share an address, and they show it by coming back.
        """
        if mark in self.displaced:
            self.displaced.remove(mark)
            victim = None
        else:
            victim = next(
                (m for m, known in self.filters.items() if known.address == address), None
            )
        if victim is None and len(self.filters) >= most:
            victim = next(iter(self.filters), None)
        if victim is None:
            return None
        if len(self.displaced) >= most:
            self.displaced.pop()
        self.displaced.add(victim)
        return self.filters.pop(victim)
