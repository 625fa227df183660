#include "runtime/cuda/state.h"

/* As cuda.h numbers them. */
enum {
    ATTRIBUTE_MEMORY_TYPE = 2,
    ATTRIBUTE_IS_MANAGED = 8,
    ATTRIBUTE_DEVICE = 9,
    ATTRIBUTE_RANGE_START = 11,
    ATTRIBUTE_RANGE_SIZE = 12,
};
enum { TYPE_HOST = 1, TYPE_DEVICE = 2, CAPTURE_ACTIVE = 1 };
enum { USER_OBJECT_NO_SYNC = 1, USER_OBJECT_MOVE = 1 };

int current_gpu(void) {
    const Driver *driver = driver_if_loaded();
    struct CUctx_st *context = NULL;
    int ordinal;
    return driver && driver->current_context(&context) == 0 && context &&
                   driver->context_device(&ordinal) == 0
               ? ordinal
               : NO_DEVICE;
}

int gpu_in_use(void) {
    const Driver *driver = driver_if_loaded();
    const int current = driver ? current_gpu() : NO_DEVICE;
    if (!driver || current != NO_DEVICE)
        return current;
    unsigned flags;
    int count, is_active;
    if (driver->device_count(&count) != 0)
        return NO_DEVICE;
    for (int ordinal = 0; ordinal < count; ordinal++)
        if (driver->primary_context_state(ordinal, &flags, &is_active) == 0 && is_active)
            return ordinal;
    return NO_DEVICE;
}

Allocation allocation_of(const Driver *driver, const void *pointer) {
    static const int attributes[] = {ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED, ATTRIBUTE_DEVICE,
                                     ATTRIBUTE_RANGE_START, ATTRIBUTE_RANGE_SIZE};
    unsigned type = 0, is_managed = 0;
    int ordinal = NO_DEVICE;
    uint64_t start = 0;
    size_t size = 0;
    void *values[] = {&type, &is_managed, &ordinal, &start, &size};
    if (!driver ||
        driver->pointer_attributes(LENGTH_OF(attributes), attributes, values, (uintptr_t)pointer))
        return (Allocation){MEMORY_UNKNOWN, NO_DEVICE, 0};
    const MemoryKind kind = is_managed            ? MEMORY_MANAGED
                            : type == TYPE_DEVICE ? MEMORY_DEVICE
                            : type == TYPE_HOST   ? MEMORY_PINNED
                                                  : MEMORY_UNKNOWN;
    return (Allocation){kind, ordinal, start + size};
}

bool is_pinned_range(const void *start, int64_t bytes) {
    const Allocation allocation = allocation_of(driver_if_loaded(), start);
    return allocation.kind == MEMORY_PINNED &&
           (uintptr_t)start + (uintptr_t)bytes <= allocation.end;
}

/* NULL unless the stream is capturing. The legacy default stream never is. */
static struct CUgraph_st *captured_graph(struct CUstream_st *stream, uint64_t *id) {
    const Driver *driver = stream ? driver_if_loaded() : NULL;
    struct CUgraph_st *graph = NULL;
    int status = 0;
    return driver && driver->capture_info(stream, &status, id, &graph, NULL, NULL) == 0 &&
                   status == CAPTURE_ACTIVE
               ? graph
               : NULL;
}

uint64_t olaconv_capture_id(struct CUstream_st *stream) {
    uint64_t id = 0;
    return captured_graph(stream, &id) ? id + 1 : 0; /* CUDA's own may be 0 */
}

olaconv_status olaconv_on_graph_release(struct CUstream_st *stream, void (*release)(void *context),
                                        void *context) {
    uint64_t id;
    struct CUgraph_st *graph = captured_graph(stream, &id);
    if (!release)
        return FAIL(OLACONV_ERROR_INVALID, "release is NULL");
    if (!graph)
        return FAIL(OLACONV_ERROR_INVALID, "stream (%p) is not capturing a CUDA graph",
                    (void *)stream);
    const Driver *driver = driver_if_loaded();
    struct CUuserObject_st *object;
    int error = driver->create_user_object(&object, context, release, 1, USER_OBJECT_NO_SYNC);
    if (error == 0)
        error = driver->retain_user_object(graph, object, 1, USER_OBJECT_MOVE);
    return error ? FAIL(OLACONV_ERROR_DEVICE, "CUDA could not add to a graph: CUresult %d", error)
                 : OLACONV_OK;
}
