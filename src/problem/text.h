/* Builds text in a caller's buffer, as snprintf does. */
#ifndef OLACONV_SRC_PROBLEM_TEXT_H
#define OLACONV_SRC_PROBLEM_TEXT_H

#include "runtime/error.h"

typedef struct Writer {
    char *buffer;
    size_t capacity;
    size_t length; /* of the whole text, however much of it fits */
} Writer;

/* `buffer` may be NULL. */
Writer writer_into(char *buffer, size_t capacity);

void append(Writer *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* As " 3x4x5". */
void append_lengths(Writer *text, const int64_t *lengths, int count);

/* The type and the shape. */
void append_tensor(Writer *text, const olaconv_tensor *tensor);

#endif
