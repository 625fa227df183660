#include "src/verify/operands.h"

#include "runtime/cuda/gpu.h"
#include "runtime/device.h"
#include "src/problem/operands.h"
#include "src/problem/problem.h"
#include "src/problem/tensor.h"

static olaconv_status download(void *destination, const void *source, int64_t bytes) {
    TRY(gpu_wait_for_all()); /* the data may still be being written, on any stream */
    TRY(gpu_copy(destination, source, bytes, NULL));
    return gpu_wait(NULL);
}

static olaconv_status fetch(Array *array, void **copy, const olaconv_tensor *tensor,
                            const void *data, const char *name, olaconv_memory memory, int device) {
    TRY(check_data(data, tensor, name, &(Location){memory, device, driver_if_loaded(), NULL}));
    *array = array_of(tensor, data);
    if (memory == OLACONV_MEMORY_HOST || tensor_count(tensor) == 0)
        return OLACONV_OK;

    const Span span = tensor_span(tensor);
    TRY(device_allocate(NO_DEVICE, copy, span.bytes, "a host copy to verify"));
    array->data = (const char *)*copy - span.start;

    GpuScope scope;
    TRY(device_enter(device, &scope));
    const olaconv_status status = download(*copy, (const char *)data + span.start, span.bytes);
    device_leave(&scope);
    return status;
}

olaconv_status operands_fetch_sources(Operands *operands, const olaconv_problem *problem,
                                      int device, const void *input,
                                      const olaconv_weights *weights) {
    const olaconv_memory memory = (olaconv_memory)problem->memory;
    olaconv_weights ours;
    TRY(read_weights(&ours, weights, problem,
                     &(Location){memory, device, driver_if_loaded(), NULL}));
    TRY(fetch(&operands->input, &operands->input_copy, &problem->input, input, "input", memory,
              device));
    const olaconv_tensor bias = bias_tensor(problem), scales = scales_tensor(problem);
    TRY(fetch(&operands->bias, &operands->bias_copy, &bias, ours.bias, "weights.bias", memory,
              device));
    TRY(fetch(&operands->scales, &operands->scales_copy, &scales, ours.scales, "weights.scales",
              memory, device));
    const olaconv_tensor values = values_tensor(problem);
    TRY(fetch(&operands->values, &operands->filter_copy, &values, ours.values, "weights.values",
              memory, device));
    operands->filter = problem->separable ? array_of(&problem->filter, NULL) : operands->values;
    return OLACONV_OK;
}

olaconv_status operands_fetch_output(Operands *operands, const olaconv_problem *problem, int device,
                                     const void *output) {
    return fetch(&operands->output, &operands->output_copy, &problem->output, output, "output",
                 (olaconv_memory)problem->memory, device);
}

void operands_release(Operands *operands) {
    device_release(NO_DEVICE, operands->input_copy);
    device_release(NO_DEVICE, operands->filter_copy);
    device_release(NO_DEVICE, operands->bias_copy);
    device_release(NO_DEVICE, operands->scales_copy);
    device_release(NO_DEVICE, operands->output_copy);
}
