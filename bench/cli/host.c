/* `host`: arrays in host memory on the GPU, with the copies overlapped and one after another. */
#include "bench/cli/commands.h"
#include "bench/cli/results.h"
#include "bench/common/report.h"
#include "bench/common/statistics.h"
#include "bench/workloads/workload_file.h"

#include <math.h>

enum { REPEATS = 7 };
enum { UPLOAD = 1, COMPUTE = 2, DOWNLOAD = 4, BOTH_AT_ONCE = 8 };

static void *allocate_pinned(size_t bytes) {
    void *buffer = NULL;
    return olaconv_pinned_allocate(&buffer, bytes) == OLACONV_OK ? buffer : NULL;
}

/* Host memory and the host's clock, with the work on the GPU. */
static Machine host_of(const Machine *gpu, bool is_pinned) {
    Machine machine = machine_cpu();
    machine.backend = gpu->backend;
    machine.timing_seconds = 0.3;
    if (is_pinned) {
        machine.allocate = allocate_pinned;
        machine.release = olaconv_pinned_free;
    }
    return machine;
}

/* The baseline without overlap: upload the whole input, execute on the device, and download. */
typedef struct Serial {
    Operands device;
    olaconv_plan *plan;
    olaconv_filter *filter;
    void *workspace;
} Serial;

static bool open_serial(Serial *serial, const Settings *settings, const Workload *row) {
    *serial = (Serial){.device = operands_of_kind(&settings->machine, row, settings->data)};
    const olaconv_weights weights = operands_weights(&serial->device);
    olaconv_options options = settings->options;
    options.device_memory_limit = 0;
    if (serial->device.failure[0] ||
        olaconv_plan_create(&serial->plan, &serial->device.problem, &options) ||
        olaconv_filter_create(&serial->filter, serial->plan, &weights, NULL))
        return false;
    const size_t bytes = olaconv_plan_workspace_size(serial->plan);
    serial->workspace = bytes ? settings->machine.allocate(bytes) : NULL;
    return !bytes || serial->workspace;
}

static void close_serial(Serial *serial) {
    serial->device.machine->release(serial->workspace);
    olaconv_filter_destroy(serial->filter);
    olaconv_plan_destroy(serial->plan);
    operands_destroy(&serial->device);
}

static double time_stages(const Serial *serial, const Operands *host, int stages) {
    const Operands *device = &serial->device;
    void *const to[] = {device->input[0], host->output[0]};
    const void *const from[] = {host->input[0], device->output[0]};
    const size_t bytes[] = {olaconv_tensor_bytes(&host->problem.input),
                            olaconv_tensor_bytes(&host->problem.output)};
    double seconds[REPEATS];
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        host->machine->record_time(0);
        if (stages & BOTH_AT_ONCE)
            device->machine->copy_both_ways(to, from, bytes);
        if (stages & UPLOAD)
            device->machine->copy(to[0], from[0], bytes[0]);
        if (stages & COMPUTE &&
            olaconv_execute(serial->plan, serial->filter, device->input[0], device->output[0],
                            serial->workspace, olaconv_plan_workspace_size(serial->plan), NULL))
            die(EXIT_FAILURE, "%s", olaconv_last_error());
        if (stages & DOWNLOAD)
            device->machine->copy(to[1], from[1], bytes[1]);
        host->machine->record_time(1);
        seconds[repeat] = host->machine->seconds_between(0, 1);
    }
    return median(seconds, REPEATS);
}

typedef struct Times {
    double upload, download, both, serial; /* NaN if the card cannot hold the arrays */
    Measurement overlapped;
} Times;

static Times time_from(const Settings *settings, const Workload *row, bool is_pinned) {
    const Machine machine = host_of(&settings->machine, is_pinned);
    Operands host = operands_of_kind(&machine, row, settings->data);
    Job job = {.operands = &host, .options = settings->options};
    measure_all(&job, 1, &settings->method);

    Times times = {NAN, NAN, NAN, NAN, job.result};
    Serial serial;
    if (open_serial(&serial, settings, row) && !host.failure[0]) {
        times.upload = time_stages(&serial, &host, UPLOAD);
        times.download = time_stages(&serial, &host, DOWNLOAD);
        times.both = time_stages(&serial, &host, BOTH_AT_ONCE);
        times.serial = time_stages(&serial, &host, UPLOAD | COMPUTE | DOWNLOAD);
    }
    close_serial(&serial);
    operands_destroy(&host);
    return times;
}

static void report(FILE *tsv, const char *name, const char *memory, const Times *times) {
    const Measurement *overlapped = &times->overlapped;
    if (tsv) {
        fprintf(tsv, "%s\t%s\t%s\t%s\t%s\t%s\t", name, memory,
                format_figure("%.5g", 1e3 * times->upload).text,
                format_figure("%.5g", 1e3 * times->download).text,
                format_figure("%.5g", 1e3 * times->both).text,
                format_figure("%.5g", 1e3 * times->serial).text);
        write_measurement(tsv, overlapped);
    }
    printf("%-20s %-8s %8s %8s %8s %8s ", name, memory, format_milliseconds(times->upload).text,
           format_milliseconds(times->download).text, format_milliseconds(times->both).text,
           format_milliseconds(times->serial).text);
    if (overlapped->outcome != OUTCOME_OK)
        printf("%10s  %s\n", outcome_name(overlapped->outcome), overlapped->note);
    else
        printf(
            "%10s %11s %8s  %s\n", format_milliseconds(overlapped->seconds).text,
            format_figure("%.2fx", overlapped->seconds / fmax(times->upload, times->download)).text,
            format_figure("%.1e", overlapped->relative_l2_error).text, overlapped->candidate);
}

bool run_host(const Settings *settings) {
    if (settings->machine.backend != OLACONV_BACKEND_CUDA)
        die(EXIT_FAILURE, "host needs a GPU; suite --backend cpu times the CPU");
    WorkloadList list = workloads_read(settings->file, settings->names, settings->name_count);
    OutputFile tsv = results_open_table(settings->tsv_path,
                                        "name\tmemory\tupload_ms\tdownload_ms\tboth_ms\tserial_ms");
    printf("%-20s %-8s %8s %8s %8s %8s %10s %11s %8s  candidate\n", "ms", "memory", "upload",
           "download", "both", "serial", "overlapped", "over a copy", "error");

    bool acceptable = true;
    for (const Workload *row = list.rows; row < list.rows + list.count; row++) {
        for (int is_pinned = 1; is_pinned >= 0; is_pinned--) {
            const Times times = time_from(settings, row, is_pinned);
            report(tsv.stream, row->name, is_pinned ? "pinned" : "pageable", &times);
            acceptable &= is_acceptable(&times.overlapped);
        }
    }
    results_close(&tsv);
    free(list.rows);
    return acceptable;
}
