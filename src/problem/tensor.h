/* Checks and measures of a single tensor. */
#ifndef OLACONV_SRC_PROBLEM_TENSOR_H
#define OLACONV_SRC_PROBLEM_TENSOR_H

#include "runtime/error.h"

/* No length, element count, pad or span may pass this, so sums and byte sizes cannot overflow. */
#define MAX_SIZE (INT64_C(1) << 56)

/* The bytes that a tensor touches, counted from its element [0, 0, ...]. */
typedef struct Span {
    int64_t start; /* zero or negative */
    int64_t bytes;
} Span;

const char *dtype_name(int32_t dtype);

/* `name` is the field, for the message. */
olaconv_status tensor_check(const olaconv_tensor *tensor, const char *name);

/* The rest take checked tensors. */
int64_t tensor_count(const olaconv_tensor *tensor);
Span tensor_span(const olaconv_tensor *tensor);

bool spans_overlap(const void *first, Span first_span, const void *second, Span second_span);

/* True if each axis steps over all the axes with smaller strides, so that no elements coincide. */
bool tensor_is_nested(const olaconv_tensor *tensor);

/* The dimensions by their strides, the largest first. A broadcast counts as the largest. */
void tensor_order(const olaconv_tensor *tensor, int order[OLACONV_MAX_RANK]);

/* Sets strides without gaps, in the order of another tensor of the same rank. */
void tensor_pack_like(olaconv_tensor *tensor, const olaconv_tensor *model);

#endif
