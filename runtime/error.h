/* Failures: a status for the program and a per-thread message for its author. */
#ifndef OLACONV_RUNTIME_ERROR_H
#define OLACONV_RUNTIME_ERROR_H

#include "internal/basics.h"
#include "olaconv/olaconv.h"

BEGIN_C_LINKAGE

/* Sets the text of olaconv_last_error, which may itself be an argument. */
void set_error_message(const char *format, ...) __attribute__((format(printf, 1, 2)));

END_C_LINKAGE

/* `return FAIL(status, format, ...)`. The message names the field, its value and the rule. */
#define FAIL(status, ...) (set_error_message(__VA_ARGS__), (status))

/* Passes a failure on to the caller. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const olaconv_status tried = (call);                                                       \
        if (tried != OLACONV_OK)                                                                   \
            return tried;                                                                          \
    } while (0)

#endif
