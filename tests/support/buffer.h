/* A tensor's memory, surrounded and filled with poison. The poison is a NaN in every type that has
 * one, so a stray read spoils the result and a missed or stray write shows. */
#ifndef OLACONV_TESTS_BUFFER_H
#define OLACONV_TESTS_BUFFER_H

#include "runtime/device.h"
#include "src/problem/tensor.h"

/* Where a tensor lies in its allocation, in bytes. */
typedef struct Margins {
    int64_t before, after;
} Margins;

/* Keeps the allocation's alignment. */
#define GUARD_ZONES ((Margins){1024, 1024})

typedef struct Buffer {
    olaconv_tensor tensor;
    bool is_int32; /* in place of the tensor's f32, for an integer bias */
    bool is_pinned;
    int device;     /* a CUDA ordinal, or NO_DEVICE */
    int64_t bytes;  /* in the allocation */
    int64_t origin; /* of element [0, 0, ...] */
    char *image;    /* the test's copy, which the accessors use */
    char *memory;   /* the library's copy */
} Buffer;

Buffer buffer_create(const olaconv_tensor *tensor, int device, Margins margins);
void buffer_pin(Buffer *buffer); /* one in host memory, before its first upload */
void buffer_destroy(Buffer *buffer);

/* The pointer to give to the library. */
static inline void *buffer_data(const Buffer *buffer) {
    return buffer->memory + buffer->origin;
}

/* Reals are numbered as in a packed tensor, where a complex element is two of them. A value is
 * rounded to the type, and clipped if that is quantised. */
int buffer_parts(const Buffer *buffer);
int64_t buffer_reals(const Buffer *buffer);
double buffer_get(const Buffer *buffer, int64_t real);
void buffer_set(Buffer *buffer, int64_t real, double value);

/* Sets each element's real part from a list, and any imaginary part to 0. */
void buffer_set_real_parts(Buffer *buffer, const double *values);

void buffer_poison(Buffer *buffer);
void buffer_upload(const Buffer *buffer);
void buffer_download(Buffer *buffer);

/* Whether the library's copy still equals the image. */
bool buffer_is_unchanged(const Buffer *buffer);

/* Whether the image is still poison in its margins and between its elements. */
bool buffer_gaps_are_intact(const Buffer *buffer);

#endif
