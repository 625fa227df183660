/* Host memory and the monotonic clock. */
#include "bench/measure/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static struct timespec timestamps[MACHINE_TIMESTAMPS];

static void copy(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
}

static void poison(void *buffer, size_t bytes) {
    memset(buffer, 0xff, bytes);
}

static void record_time(int index) {
    clock_gettime(CLOCK_MONOTONIC, &timestamps[index]);
}

static double seconds_between(int first, int second) {
    return (double)(timestamps[second].tv_sec - timestamps[first].tv_sec) +
           1e-9 * (double)(timestamps[second].tv_nsec - timestamps[first].tv_nsec);
}

/* Leaves `name` as it is on a system that does not say. */
static void read_processor_name(char name[static 256]) {
    FILE *file = fopen("/proc/cpuinfo", "r");
    if (!file)
        return;
    char line[512];
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "model name : %255[^\n]", name) == 1)
            break;
    fclose(file);
}

Machine machine_cpu(void) {
    Machine machine = {
        .name = "CPU",
        .backend = OLACONV_BACKEND_CPU,
        .memory = OLACONV_MEMORY_HOST,
        .memory_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE),
        .timing_seconds = 0.05,
        .allocate = malloc,
        .release = free,
        .copy = copy,
        .poison = poison,
        .record_time = record_time,
        .seconds_between = seconds_between,
    };
    read_processor_name(machine.name);
    return machine;
}
