#include "report.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

static const char *activity;

void set_activity(const char *name) {
    activity = name;
}

void die(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("olaconv-bench: ", stderr);
    vfprintf(stderr, format, arguments);
    if (activity)
        fprintf(stderr, " (while running %s)", activity);
    fputc('\n', stderr);
    va_end(arguments);
    exit(status);
}

void *resize(void *items, int count, size_t item_bytes) {
    void *resized = realloc(items, (size_t)count * item_bytes);
    if (!resized)
        die(EXIT_FAILURE, "out of memory");
    return resized;
}

FILE *output_open(const char *path) {
    if (!path)
        return NULL;
    FILE *file = fopen(path, "w");
    if (!file)
        die(EXIT_USAGE, "cannot write %s: %s", path, strerror(errno));
    /* A run that is cut short keeps the rows that it finished. */
    setvbuf(file, NULL, _IOLBF, 0);
    return file;
}

void output_close(FILE *file, const char *path) {
    if (!file)
        return;
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        die(EXIT_FAILURE, "could not write all of %s", path);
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
