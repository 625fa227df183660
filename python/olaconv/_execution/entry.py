"""The entries of the cache, and how they keep prepared filters."""

import threading
from collections.abc import Hashable
from typing import NamedTuple

from .. import _olaconv
from .._problem.dtypes import ITEM_SIZES
from .._problem.structs import Problem
from .plans import packed_bytes, plan_bytes

UNKNOWN = 0  # the fingerprint of weights that are not read, and so never match their filter

_FINGERPRINTS_REMEMBERED = 1024  # or as many as the entry may have filters, if that is more
_LARGE_WEIGHTS_BYTES = 1 << 18


class _Filter(NamedTuple):
    """With copies of the weights and the bias that it was prepared from."""

    prepared: _olaconv.Filter
    values: bytes
    bias: bytes


class Entry:
    """It serves one stream and one call at a time, and starts out locked."""

    own_bytes = 0

    def __init__(self, stream_key: Hashable, stream_owner: object) -> None:
        self.stream_key, self.stream_owner = stream_key, stream_owner
        self.lock = threading.Lock()
        self.lock.acquire()

    @property
    def bytes(self) -> int:
        return self.own_bytes


class FilterEntry(Entry):
    """A plan, with the filters that have been prepared for it.

    Reading a GPU's weights would make the host wait, so one filter is prepared again on every call.
    Host weights are compared with copies, which costs less than transforming them. Weights that
    are seen for the first time all use one scratch filter, since they may never come back. Those
    that do come back get a filter of their own.

    But comparing costs more than a direct solver's preparation, which is a copy at most. That
    matters for weights as large as the input, so for those it keeps no filter. Nor does it compare
    weights that are being trained, whose old values would only pile up.
    """

    def __init__(
        self,
        plan: _olaconv.Plan,
        problem: Problem,
        stream_key: Hashable,
        stream_owner: object,
        trains: bool,
    ) -> None:
        super().__init__(stream_key, stream_owner)
        self.plan = plan

        self.span, self.compares, self.keeps_no_filter = range(0), False, False
        if not problem.on_gpu:
            self.span, size = problem.values.span(), packed_bytes(problem.values)
            # The gaps in strided weights are compared too, so widely spaced ones are not compared.
            self.compares = not trains and len(self.span) <= 4 * size
            self.keeps_no_filter = (
                len(self.span) == size >= _LARGE_WEIGHTS_BYTES
                and 2 * size >= packed_bytes(problem.input)
                and (plan.backend, plan.algorithm) == ("cpu", "direct")
            )
        bias_item = ITEM_SIZES[problem.bias_dtype or problem.sum_dtype]
        self.bias_bytes = problem.output_channels * bias_item if problem.has_bias else 0

        # These go by the weights' fingerprint, and the dictionaries have the oldest first.
        self.filters: dict[int, _Filter] = {}
        self.scratch: int | None = None  # which of the filters is the scratch one
        self.seen: dict[int, None] = {}

        is_staged = not problem.on_gpu and plan.backend == "cuda"
        copies = self.compares + 2 * is_staged
        self.filter_bytes = plan.filter_size + copies * len(self.span)
        self.own_bytes = plan_bytes(plan, problem)

    @property
    def bytes(self) -> int:
        return self.own_bytes + max(len(self.filters), not self.keeps_no_filter) * self.filter_bytes

    def find(self, values: int, bias: int, identity: int) -> tuple[int, _olaconv.Filter | None]:
        """The weights' fingerprint, and their filter if it is ready.

        `identity` is that of a `Constant`, or UNKNOWN. On a GPU it serves as the fingerprint.
        """
        if self.compares:
            start = values + self.span.start
            seed = bias and _olaconv.fingerprint(bias, self.bias_bytes, 0)
            fingerprint = _olaconv.fingerprint(start, len(self.span), seed)
            found = self.filters.get(fingerprint)
            if found and not (
                _olaconv.equals_copy(start, found.values)
                and (not bias or _olaconv.equals_copy(bias, found.bias))
            ):
                found = None
        else:
            fingerprint = identity
            found = None if identity == UNKNOWN else self.filters.get(identity)
        if not found:
            return fingerprint, None
        if fingerprint == self.scratch:  # they have come back, so they keep it
            self.scratch = None
        return fingerprint, found.prepared

    def prepare(
        self, fingerprint: int, values: int, bias: int, stream: int, most_filters: int
    ) -> _olaconv.Filter:
        """For weights that `find` has no filter for."""
        # A filter is out of the table while it changes, in case that is interrupted.
        old = self.filters.pop(fingerprint, None) or self._take_filter(fingerprint, most_filters)
        values_copy = bias_copy = b""
        if self.compares:
            # The filter is made from the copies, since a signal handler may change the originals.
            values_copy = _olaconv.copy_of(values + self.span.start, len(self.span))
            bias_copy = _olaconv.copy_of(bias, self.bias_bytes)
            values = _olaconv.address_of(values_copy) - self.span.start
            bias = bias and _olaconv.address_of(bias_copy)
        if old:
            old.prepared.update(values, bias, stream)
        prepared = old.prepared if old else _olaconv.Filter(self.plan, values, bias, stream)
        self.filters[fingerprint] = _Filter(prepared, values_copy, bias_copy)
        return prepared

    def _take_filter(self, fingerprint: int, most_filters: int) -> _Filter | None:
        """Removes the filter that these weights should overwrite. None if they get a new one."""
        replaced = None
        if fingerprint not in self.seen:
            replaced, self.scratch = self.scratch, fingerprint
            self.seen[fingerprint] = None
            if len(self.seen) > max(most_filters, _FINGERPRINTS_REMEMBERED):
                del self.seen[next(iter(self.seen))]
        elif fingerprint == self.scratch:
            self.scratch = None
        if replaced is not None and replaced in self.filters:
            return self.filters.pop(replaced)
        if len(self.filters) >= most_filters:
            return self.filters.pop(next(iter(self.filters)))
        return None
