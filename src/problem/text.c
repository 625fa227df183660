#include "src/problem/text.h"

#include "src/problem/tensor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

Writer writer_into(char *buffer, size_t capacity) {
    return (Writer){buffer, buffer ? capacity : 0, 0};
}

void append(Writer *text, const char *format, ...) {
    const size_t room = text->length < text->capacity ? text->capacity - text->length : 0;
    va_list arguments;
    va_start(arguments, format);
    const int length =
        vsnprintf(room ? text->buffer + text->length : NULL, room, format, arguments);
    va_end(arguments);
    text->length += (size_t)larger(length, 0);
}

void append_lengths(Writer *text, const int64_t *lengths, int count) {
    for (int axis = 0; axis < count; axis++)
        append(text, "%c%" PRId64, axis ? 'x' : ' ', lengths[axis]);
}

void append_tensor(Writer *text, const olaconv_tensor *tensor) {
    append(text, "%s", dtype_name(tensor->dtype));
    append_lengths(text, tensor->shape, tensor->rank);
}
