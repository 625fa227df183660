#include "src/verify/operands.h"

#include "runtime/cuda/gpu.h"
#include "runtime/device.h"
#include "src/problem/operands.h"
#include "src/problem/problem.h"
#include "src/problem/tensor.h"
#include "src/verify/taps.h"

static olaconv_status download(void *destination, const void *source, int64_t bytes) {
    TRY(gpu_wait_for_all()); /* the data may still be being written, on any stream */
    TRY(gpu_copy(destination, source, bytes, NULL));
    return gpu_wait(NULL);
}

olaconv_status operands_fetch(Operands *operands, const olaconv_problem *problem, int device,
                              Array *array, Argument argument) {
    const olaconv_memory memory = (olaconv_memory)problem->memory;
    TRY(check_data(argument.data, argument.tensor, argument.name,
                   &(Location){memory, device, driver_if_loaded(), NULL}));
    *array = array_of(argument.tensor, argument.data);
    if (memory == OLACONV_MEMORY_HOST || tensor_count(argument.tensor) == 0)
        return OLACONV_OK;

    const Span span = tensor_span(argument.tensor);
    void **copy = &operands->copies[operands->copy_count++];
    TRY(device_allocate(NO_DEVICE, copy, span.bytes, "a host copy to verify"));
    array->data = (const char *)*copy - span.start;

    GpuScope scope;
    TRY(device_enter(device, &scope));
    const olaconv_status status =
        download(*copy, (const char *)argument.data + span.start, span.bytes);
    device_leave(&scope);
    return status;
}

olaconv_status operands_fetch_sources(Operands *operands, const olaconv_problem *problem,
                                      int device, const void *input,
                                      const olaconv_weights *weights) {
    olaconv_weights ours;
    TRY(read_weights(
        &ours, weights, problem,
        &(Location){(olaconv_memory)problem->memory, device, driver_if_loaded(), NULL}));
    const olaconv_tensor bias = callers_bias_tensor(problem), scales = scales_tensor(problem);
    const olaconv_tensor values = values_tensor(problem);
    operands->filter = applied_filter(problem);
    TRY(operands_fetch(operands, problem, device, &operands->input,
                       (Argument){&problem->input, input, "input"}));
    TRY(operands_fetch(operands, problem, device, &operands->bias,
                       (Argument){&bias, ours.bias, "weights.bias"}));
    TRY(operands_fetch(operands, problem, device, &operands->scales,
                       (Argument){&scales, ours.scales, "weights.scales"}));
    return operands_fetch(operands, problem, device, &operands->values,
                          (Argument){&values, ours.values, "weights.values"});
}

void operands_release(Operands *operands) {
    for (int i = 0; i < operands->copy_count; i++)
        device_release(NO_DEVICE, operands->copies[i]);
    *operands = (Operands){0};
}
