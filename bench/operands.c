#include "operands.h"

#include <math.h>
#include <stdio.h>

/* Drawing and uploading gigabytes would take far longer than timing them, so one block of random
 * values is repeated. Its length is prime: no row, plane or tile lines up with the repeats, and a
 * solver that reads the wrong one still gets a wrong answer. */
enum { PERIOD = 262139 };

/* How many times the cache's size passes through it before a buffer is used again. */
enum { CACHE_MULTIPLE = 4 };

/* SplitMix64, scaled to [-1, 1). */
static double next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-52 - 1;
}

static size_t smaller(size_t first, size_t second) {
    return first < second ? first : second;
}

static void *create_random(const Machine *machine, const olaconv_tensor *tensor, uint64_t seed) {
    static union {
        float floats[PERIOD];
        double doubles[PERIOD];
    } block;
    size_t bytes = olaconv_tensor_bytes(tensor);
    char *buffer = machine->allocate(bytes);
    if (!buffer)
        return NULL;

    bool single = tensor->dtype == OLACONV_F32 || tensor->dtype == OLACONV_C64;
    size_t real_bytes = single ? sizeof(float) : sizeof(double);
    size_t count = smaller(bytes / real_bytes, PERIOD);
    for (size_t index = 0; index < count; index++) {
        if (single)
            block.floats[index] = (float)next_random(&seed);
        else
            block.doubles[index] = next_random(&seed);
    }
    machine->copy(buffer, &block, count * real_bytes);
    for (size_t filled = count * real_bytes; filled < bytes; filled *= 2)
        machine->copy(buffer + filled, buffer, smaller(filled, bytes - filled));
    return buffer;
}

static bool create_buffers(Operands *operands) {
    const Machine *machine = operands->machine;
    const olaconv_problem *problem = &operands->problem;
    size_t input_bytes = olaconv_tensor_bytes(&problem->input);
    size_t output_bytes = olaconv_tensor_bytes(&problem->output);
    double wanted = ceil(CACHE_MULTIPLE * (double)machine->cache_bytes / operands_bytes(operands));
    operands->sets = (int)fmin(fmax(wanted, 1), MAX_SETS);

    operands->filter = create_random(machine, &problem->filter, 1);
    for (int set = 0; set < operands->sets; set++) {
        operands->input[set] =
            set == 0 ? create_random(machine, &problem->input, 2) : machine->allocate(input_bytes);
        operands->output[set] = machine->allocate(output_bytes);
        if (!operands->input[set] || !operands->output[set])
            return false;
        /* Host pages are mapped at the first write, which must not be a timed one. */
        machine->poison(operands->output[set], output_bytes);
        if (set > 0)
            machine->copy(operands->input[set], operands->input[0], input_bytes);
    }
    return operands->filter != NULL;
}

Operands operands_create(const Machine *machine, const Workload *workload) {
    Operands operands = {.machine = machine};
    if (workload_problem(workload, &operands.problem) != OLACONV_OK)
        snprintf(operands.failure, sizeof operands.failure, "%s", olaconv_last_error());
    else if (!create_buffers(&operands))
        snprintf(operands.failure, sizeof operands.failure, "no room for %.0f MB of data",
                 1e-6 * operands.sets * operands_bytes(&operands));
    operands.problem.memory = machine->memory;
    return operands;
}

void operands_destroy(Operands *operands) {
    operands->machine->release(operands->filter);
    for (int set = 0; set < operands->sets; set++) {
        operands->machine->release(operands->input[set]);
        operands->machine->release(operands->output[set]);
    }
}

double operands_bytes(const Operands *operands) {
    const olaconv_problem *problem = &operands->problem;
    return (double)olaconv_tensor_bytes(&problem->input) +
           (double)olaconv_tensor_bytes(&problem->filter) +
           (double)olaconv_tensor_bytes(&problem->output);
}
