#include "bench/common/report.h"

#include <math.h>
#include <stdarg.h>

static const char *activity;

void set_activity(const char *name) {
    activity = name;
}

static void print_message(const char *format, va_list arguments) {
    fputs("olaconv-bench: ", stderr);
    vfprintf(stderr, format, arguments);
    if (activity)
        fprintf(stderr, " (while running %s)", activity);
    fputc('\n', stderr);
}

void print_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
}

void die(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    exit(status);
}

void *resize(void *items, int count, size_t item_bytes) {
    void *resized = realloc(items, (size_t)count * item_bytes);
    if (!resized)
        die(EXIT_FAILURE, "out of memory");
    return resized;
}

Text format_milliseconds(double seconds) {
    return format_figure(seconds < 1e-4 ? "%.4f" : seconds < 1e-2 ? "%.3f" : "%.1f", 1e3 * seconds);
}

Text format_figure(const char *format, double value) {
    Text result = {"-"};
    if (!isnan(value))
        snprintf(result.text, sizeof result.text, format, value);
    return result;
}
