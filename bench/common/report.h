/* Messages, fatal errors and the formatting of figures. */
#ifndef OLACONV_BENCH_REPORT_H
#define OLACONV_BENCH_REPORT_H

#include <stdio.h>
#include <stdlib.h>

/* A mistake in the command line or a file, as opposed to EXIT_FAILURE for a bad result. */
enum { EXIT_USAGE = 2 };

void print_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void die(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Names what is running, or NULL for nothing, for `die` to add to its message. */
void set_activity(const char *name);

/* As realloc for `count` items, but dies if there is no room. */
void *resize(void *items, int count, size_t item_bytes);

/* Short text that is returned by value, for use as a printf argument. */
typedef struct Text {
    char text[32];
} Text;

/* Three significant figures or more, with no exponent. */
Text format_milliseconds(double seconds);

/* "-" for NaN, which stands for a figure that was not measured. */
Text format_figure(const char *format, double value);

#endif
