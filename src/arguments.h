/* Takes the public structs from callers built against any release. */
#ifndef OLACONV_SRC_ARGUMENTS_H
#define OLACONV_SRC_ARGUMENTS_H

#include "runtime/cuda_state.h"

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

/* read_struct, for weights. */
olaconv_status copy_weights(olaconv_weights *ours, const olaconv_weights *theirs);

/* Where a call's arrays should be. All zeros is host memory that is taken on trust. */
typedef struct Location {
    olaconv_memory memory;
    int device;                 /* a CUDA ordinal, for device memory */
    const Driver *driver;       /* that pointers are looked up in, or NULL */
    struct CUstream_st *stream; /* that the call is on */
} Location;

/* These also check each field. NULL options are the defaults, and a named solver sets the backend.
 */
olaconv_status read_options(olaconv_options *ours, const olaconv_options *theirs);
olaconv_status read_weights(olaconv_weights *ours, const olaconv_weights *theirs,
                            const olaconv_problem *problem, const Location *location);

olaconv_status check_location(const void *data, const char *name, const Location *location);

/* Checks the pointer that goes with a tensor: not NULL, aligned, and in its location. */
olaconv_status check_data(const void *data, const olaconv_tensor *tensor, const char *name,
                          const Location *location);

#endif
