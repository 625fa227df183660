#include "src/tensor.h"

#include "internal/geometry.h"

#include <inttypes.h>
#include <string.h>

const char *dtype_name(int32_t dtype) {
    switch (dtype) {
    case OLACONV_F32:
        return "f32";
    case OLACONV_F64:
        return "f64";
    case OLACONV_C64:
        return "c64";
    case OLACONV_C128:
        return "c128";
    default:
        return NULL;
    }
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

olaconv_status tensor_check(const olaconv_tensor *tensor, const char *name) {
    if (tensor->rank < 3 || tensor->rank > OLACONV_MAX_RANK)
        return FAIL(OLACONV_ERROR_INVALID,
                    "%s.rank is %d; it must be 3, 4 or 5: two leading axes and 1 to 3 spatial ones",
                    name, tensor->rank);
    if (!dtype_name(tensor->dtype))
        return FAIL(OLACONV_ERROR_INVALID,
                    "%s.dtype is %d; it must be OLACONV_F32, _F64, _C64 or _C128", name,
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
    return OLACONV_OK;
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
    int64_t lowest = 0, highest = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t reach = (tensor->shape[axis] - 1) * tensor->stride[axis];
        lowest += smaller(reach, 0);
        highest += larger(reach, 0);
    }
    const int64_t bytes = element_bytes(tensor->dtype);
    return (Span){lowest * bytes, (highest - lowest + 1) * bytes};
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

void tensor_copy(const olaconv_tensor *to, void *destination, const olaconv_tensor *from,
                 const void *source) {
    const int last = to->rank - 1;
    const int64_t bytes = element_bytes(to->dtype), length = to->shape[last];
    const int64_t run = to->stride[last] == 1 && from->stride[last] == 1 ? length : 1;
    const int64_t count = tensor_count(to);

    for (int64_t line = 0; line * length < count; line++) {
        int64_t to_offset = 0, from_offset = 0, rest = line;
        for (int axis = last - 1; axis >= 0; axis--) {
            to_offset += rest % to->shape[axis] * to->stride[axis];
            from_offset += rest % to->shape[axis] * from->stride[axis];
            rest /= to->shape[axis];
        }
        for (int64_t i = 0; i < length; i += run)
            memcpy((char *)destination + (to_offset + i * to->stride[last]) * bytes,
                   (const char *)source + (from_offset + i * from->stride[last]) * bytes,
                   (size_t)(run * bytes));
    }
}
