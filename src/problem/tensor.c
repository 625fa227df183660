#include "src/problem/tensor.h"

#include "internal/geometry.h"
#include "runtime/error.h"

#include <inttypes.h>

const char *dtype_name(int32_t dtype) {
#define AS_NAME(type, name, ...) [OLACONV_##type] = (name),
    static const char *const names[] = {DTYPES(AS_NAME)};
    return dtype >= 0 && dtype < LENGTH_OF(names) ? names[dtype] : NULL;
}

olaconv_tensor olaconv_packed(olaconv_dtype dtype, int rank, const int64_t *shape) {
    olaconv_tensor tensor = {.dtype = dtype, .rank = shape ? rank : 0};
    if (tensor.rank < 0 || tensor.rank > OLACONV_MAX_RANK)
        return tensor;
    int64_t stride = 1;
    for (int axis = tensor.rank - 1; axis >= 0; axis--) {
        tensor.shape[axis] = shape[axis];
        tensor.stride[axis] = stride;
        stride = saturating_product(stride, larger(shape[axis], 1));
    }
    return tensor;
}

size_t olaconv_tensor_bytes(const olaconv_tensor *tensor) {
    return tensor && !tensor_check(tensor, "tensor") ? (size_t)tensor_span(tensor).bytes : 0;
}

/* Half a byte has no address, so there is no pointer from which other strides could count. */
static olaconv_status check_packed(const olaconv_tensor *tensor, const char *name) {
    const olaconv_tensor packed = olaconv_packed(tensor->dtype, tensor->rank, tensor->shape);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] > 1 && tensor->stride[axis] != packed.stride[axis])
            return FAIL(OLACONV_ERROR_INVALID,
                        "%s.stride[%d] is %" PRId64
                        "; an i4 tensor must be packed, so it must be %" PRId64,
                        name, axis, tensor->stride[axis], packed.stride[axis]);
    return OLACONV_OK;
}

olaconv_status tensor_check(const olaconv_tensor *tensor, const char *name) {
    if (tensor->rank < 3 || tensor->rank > OLACONV_MAX_RANK)
        return FAIL(OLACONV_ERROR_INVALID,
                    "%s.rank is %d; it must be 3, 4 or 5: two leading axes and 1 to 3 spatial ones",
                    name, tensor->rank);
    if (!dtype_name(tensor->dtype))
        return FAIL(OLACONV_ERROR_INVALID,
                    "%s.dtype is %d; it must be an olaconv_dtype, such as OLACONV_F32", name,
                    tensor->dtype);

    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t length = tensor->shape[axis];
        if (length < 0)
            return FAIL(OLACONV_ERROR_INVALID,
                        "%s.shape[%d] is %" PRId64 "; it must not be negative", name, axis, length);
        count = saturating_product(count, larger(length, 1));
        if (count > MAX_SIZE)
            return FAIL(OLACONV_ERROR_INVALID,
                        "%s.shape[%d] is %" PRId64
                        ", so the size overflows the limit of 2^56 elements",
                        name, axis, length);
    }

    int64_t reach = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t stride = larger(tensor->stride[axis], -SATURATED);
        reach += saturating_product(larger(tensor->shape[axis] - 1, 0), magnitude(stride));
        if (reach > MAX_SIZE)
            return FAIL(OLACONV_ERROR_INVALID,
                        "%s.stride[%d] is %" PRId64
                        ", so the span overflows the limit of 2^56 elements",
                        name, axis, tensor->stride[axis]);
    }
    return tensor->dtype == OLACONV_I4 ? check_packed(tensor, name) : OLACONV_OK;
}

int64_t tensor_count(const olaconv_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

Span tensor_span(const olaconv_tensor *tensor) {
    if (tensor_count(tensor) == 0)
        return (Span){0, 0};
    if (tensor->dtype == OLACONV_I4)
        return (Span){0, divide_up(tensor_count(tensor), 2)};
    int64_t lowest = 0, highest = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t reach = (tensor->shape[axis] - 1) * tensor->stride[axis];
        lowest += smaller(reach, 0);
        highest += larger(reach, 0);
    }
    const int64_t bytes = element_bytes(tensor->dtype);
    return (Span){lowest * bytes, (highest - lowest + 1) * bytes};
}

bool spans_overlap(const void *first, Span first_span, const void *second, Span second_span) {
    const uintptr_t first_start = (uintptr_t)first + (uintptr_t)first_span.start;
    const uintptr_t second_start = (uintptr_t)second + (uintptr_t)second_span.start;
    return first_start < second_start + (uintptr_t)second_span.bytes &&
           second_start < first_start + (uintptr_t)first_span.bytes;
}

bool tensor_is_nested(const olaconv_tensor *tensor) {
    if (tensor_count(tensor) == 0)
        return true;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] == 1)
            continue;
        const int64_t stride = magnitude(tensor->stride[axis]);
        int64_t inner_reach = 0;
        for (int inner = 0; inner < tensor->rank; inner++)
            if (inner != axis && tensor->shape[inner] > 1 &&
                magnitude(tensor->stride[inner]) <= stride)
                inner_reach += (tensor->shape[inner] - 1) * magnitude(tensor->stride[inner]);
        if (stride <= inner_reach)
            return false;
    }
    return true;
}

void tensor_order(const olaconv_tensor *tensor, int order[OLACONV_MAX_RANK]) {
    int64_t key[OLACONV_MAX_RANK];
    for (int d = 0; d < tensor->rank; d++) {
        key[d] =
            tensor->shape[d] > 1 && tensor->stride[d] ? magnitude(tensor->stride[d]) : INT64_MAX;
        int place = d;
        for (; place > 0 && key[order[place - 1]] < key[d]; place--)
            order[place] = order[place - 1];
        order[place] = d;
    }
}

void tensor_pack_like(olaconv_tensor *tensor, const olaconv_tensor *model) {
    int order[OLACONV_MAX_RANK];
    tensor_order(model, order);
    int64_t stride = 1;
    for (int left = model->rank; left > 0; left--) {
        const int d = order[left - 1];
        tensor->stride[d] = stride;
        stride = saturating_product(stride, tensor->shape[d]);
    }
}
