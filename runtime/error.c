#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_BYTES = 640 };

static _Thread_local char message[MESSAGE_BYTES];

void set_error_message(const char *format, ...) {
    char text[MESSAGE_BYTES] = ""; /* the old message may be among the arguments */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, sizeof message);
}

const char *olaconv_last_error(void) {
    return message;
}
