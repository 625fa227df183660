/* Takes the public structs from callers built against any release. */
#ifndef OLACONV_SRC_PROBLEM_STRUCTS_H
#define OLACONV_SRC_PROBLEM_STRUCTS_H

#include "runtime/error.h"

#define END_OF_FIELD(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

/* Describes a struct that starts with struct_size. */
typedef struct StructKind {
    const char *name;  /* of the argument */
    const char *init;  /* the macro that initialises it */
    size_t first_size; /* in the first release */
    size_t size;       /* in this one */
} StructKind;

/* Copies a caller's struct; fields that an older caller lacks become zero. A newer caller's extra
 * fields must be zero. */
olaconv_status read_struct(const StructKind *kind, void *ours, const void *theirs);

/* Checks a struct that the library is to fill. */
olaconv_status check_struct(const StructKind *kind, const void *theirs);

/* Fills as much of a checked struct as the caller has, and leaves its struct_size. */
void write_struct(const StructKind *kind, void *theirs, const void *ours);

#endif
