#include "calls.h"

#include <atomic>
#include <chrono>
#include <pthread.h>
#include <thread>
#include <unistd.h>

namespace nb = nanobind;

namespace {

std::atomic<unsigned long> main_thread; /* only it runs signal handlers */
std::atomic<int> running_calls;
std::atomic<bool> is_exiting;

/* Daemon threads may be inside the library as the process exits, and CUDA's own exit handlers would
 * pull its state from under them. This runs before those, and cancels the calls. */
void finish_calls() {
    constexpr int PATIENCE_MILLISECONDS = 2000;
    is_exiting = true;
    for (int waited = 0; running_calls > 0 && waited < PATIENCE_MILLISECONDS; waited++)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void start_child() {
    main_thread = PyThread_get_thread_ident();
    running_calls = 0;
}

} // namespace

LibraryCall::LibraryCall() {
    running_calls++;
    state = PyEval_SaveThread();
}

/* Before 3.14, Python ends a daemon thread that asks for the GIL during the exit by unwinding its
 * stack, which aborts the process if it passes a destructor. Such a thread sleeps here instead, as
 * it does in later versions. */
LibraryCall::~LibraryCall() {
    running_calls--;
    try {
        PyEval_RestoreThread(state);
    } catch (...) {
        for (;;)
            pause();
    }
}

void check(olaconv_status status) {
    if (status == OLACONV_OK)
        return;
    if (!PyErr_Occurred())
        PyErr_SetString(status == OLACONV_ERROR_INVALID         ? PyExc_ValueError
                        : status == OLACONV_ERROR_UNSUPPORTED   ? PyExc_NotImplementedError
                        : status == OLACONV_ERROR_OUT_OF_MEMORY ? PyExc_MemoryError
                                                                : PyExc_RuntimeError,
                        olaconv_last_error());
    throw nb::python_error();
}

int poll_interpreter(void *, double) {
    if (is_exiting || PyThread_get_thread_ident() != main_thread)
        return is_exiting;
    const nb::gil_scoped_acquire gil;
    return PyErr_CheckSignals();
}

void watch_interpreter() {
    main_thread = nb::cast<unsigned long>(
        nb::module_::import_("threading").attr("main_thread")().attr("ident"));
    is_exiting = false;
    (void)Py_AtExit(finish_calls);
    (void)pthread_atfork(nullptr, nullptr, start_child);
}
