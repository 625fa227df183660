"""Lets threadpoolctl, if it is installed, see and limit the library's threads."""

import ctypes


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
            return int(self.dynlib.olaconv_default_threads())

        def set_num_threads(self, num_threads: int) -> None:
            self.dynlib.olaconv_set_thread_limit(num_threads)

        def get_version(self) -> str:
            self.dynlib.olaconv_version.restype = ctypes.c_char_p
            return str(self.dynlib.olaconv_version().decode())

    register(Controller)
