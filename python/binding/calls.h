/* Calls into the library without the GIL, in a way that Ctrl-C and the interpreter's exit can end.
 */
#ifndef OLACONV_PYTHON_CALLS_H
#define OLACONV_PYTHON_CALLS_H

#include <nanobind/nanobind.h>
#include <olaconv/olaconv.h>

/* Releases the GIL for as long as it lives. */
class LibraryCall {
  public:
    LibraryCall();
    LibraryCall(const LibraryCall &) = delete;
    LibraryCall &operator=(const LibraryCall &) = delete;
    ~LibraryCall();

  private:
    PyThreadState *state;
};

/* Raises the exception that goes with a failure: a signal handler's, or one with the library's
 * message. */
void check(olaconv_status status);

template <class Call>
void call_without_gil(Call call) {
    olaconv_status status = OLACONV_OK;
    {
        const LibraryCall released;
        status = call();
    }
    check(status);
}

/* For options.progress. It runs Python's signal handlers, and cancels the call if one raises. */
int poll_interpreter(void *context, double fraction);

/* Once, as the module is imported. */
void watch_interpreter();

#endif
