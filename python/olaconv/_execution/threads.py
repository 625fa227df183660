"""Lets threadpoolctl, if it is installed, see and limit the library's threads."""

import ctypes

_limit = 0  # as last set in the library; 0 is none


class _ThreadCount(int):
    """A count of threads that remembers the limit under which it was read.

    threadpoolctl restores a library by setting the count that it read. But the count also depends
    on the affinity mask and the CPU quota of that moment, which must not become a lasting limit.
    """

    limit: int


def register_with_threadpoolctl() -> None:
    try:
        from threadpoolctl import LibController, register
    except ImportError:
        return

    class Controller(LibController):  # type: ignore[misc]
        user_api = internal_api = "olaconv"
        filename_prefixes = ("_olaconv",)
        check_symbols = ("olaconv_set_thread_limit",)

        def get_num_threads(self) -> int:
            count = _ThreadCount(self.dynlib.olaconv_default_threads())
            count.limit = _limit
            return count

        def set_num_threads(self, num_threads: int) -> None:
            global _limit
            limit = num_threads.limit if isinstance(num_threads, _ThreadCount) else num_threads
            if self.dynlib.olaconv_set_thread_limit(limit) == 0:  # OLACONV_OK
                _limit = limit

        def get_version(self) -> str:
            self.dynlib.olaconv_version.restype = ctypes.c_char_p
            return str(self.dynlib.olaconv_version().decode())

    register(Controller)
