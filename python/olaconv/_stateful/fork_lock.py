"""A lock that a fork waits for, so that the child gets whole state and a free lock."""

import os
import threading
from operator import methodcaller
from weakref import WeakSet


class ForkLock:
    """Guards state that one call at a time may use.

    A signal can end a fork's wait, and Python then forks anyway. In that child `may_be_torn` is
    set: a thread that no longer exists may have been half way through changing the state.
    """

    def __init__(self) -> None:
        self.mutex = threading.RLock()  # re-entrant, since a signal handler may come back in
        self.is_in_call = self.may_be_torn = False
        with _registry_mutex:
            _registry.add(self)


class _Held(threading.local):
    """What this thread has acquired for the fork that it is making."""

    def __init__(self) -> None:
        self.mutexes: list[threading.RLock] = []

    def acquire(self, mutexes: "list[threading.RLock]") -> None:
        # This loop runs in C, so no signal handler can raise between acquiring and recording.
        self.mutexes.extend(filter(methodcaller("acquire"), mutexes))


_registry: WeakSet[ForkLock] = WeakSet()
_registry_mutex = threading.RLock()
_held = _Held()


def _acquire_all() -> None:
    _held.acquire([_registry_mutex])
    _held.acquire([lock.mutex for lock in _registry])


def _release_all() -> None:
    while _held.mutexes:
        _held.mutexes.pop().release()


def _start_child() -> None:
    global _registry_mutex
    _registry_mutex, held = threading.RLock(), set(_held.mutexes)
    for lock in _registry:
        if lock.mutex not in held:
            lock.mutex, lock.is_in_call, lock.may_be_torn = threading.RLock(), False, True
    _release_all()


os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_start_child)
