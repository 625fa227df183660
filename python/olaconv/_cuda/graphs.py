"""Keeps what a CUDA graph has captured alive for as long as the graph can run."""

import os
from collections.abc import Hashable
from typing import Any

from .. import _olaconv


class Capture:
    """What the calls that one graph captured have touched."""

    def __init__(self, stream: int) -> None:
        self.watch = _olaconv.GraphWatch(stream)
        self.kept: list[object] = []
        self.entries: dict[Hashable, Any] = {}  # the graph's own plans and filters


_captures: dict[int, Capture] = {}
_releases_seen = 0
os.register_at_fork(after_in_child=_captures.clear)


def free_released() -> None:
    """Drops what was kept for graphs that have been destroyed.

    CUDA reports that in a callback, which must not free device memory, so later calls do it.
    """
    global _releases_seen
    if (releases := _olaconv.graph_releases()) != _releases_seen:
        _releases_seen = releases
        for number, capture in _captures.copy().items():
            if capture.watch.is_released:
                _captures.pop(number, None)


def capture_on(stream: int) -> Capture | None:
    """None unless the stream is capturing a graph."""
    if _captures:
        free_released()
    number = stream and _olaconv.capture_id(stream)
    if not number:
        return None
    return _captures.get(number) or _captures.setdefault(number, Capture(stream))
