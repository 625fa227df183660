/* A benchmark problem, as a row of a workloads file describes it. */
#ifndef OLACONV_BENCH_WORKLOAD_H
#define OLACONV_BENCH_WORKLOAD_H

#include <olaconv/olaconv.h>
#include <stdbool.h>

enum { NAME_BYTES = 96 };

typedef struct Epilogue {
    bool has_bias;
    olaconv_activation activation;
    olaconv_pooling pooling;
    int64_t pool_window; /* along every axis, and the step too */
} Epilogue;

/* The last is what PyTorch makes of a signal whose channels lie side by side. */
typedef enum WorkloadLayout { CHANNELS_FIRST, CHANNELS_LAST, CHANNELS_LAST_INPUT } WorkloadLayout;

typedef struct Workload {
    char name[NAME_BYTES];
    olaconv_dtype dtype;
    olaconv_dtype filter_dtype; /* 0 for the data's */
    int64_t batch, in_channels, out_channels, groups;
    int axes;
    int64_t size[OLACONV_MAX_AXES];
    int64_t taps[OLACONV_MAX_AXES];
    int64_t step[OLACONV_MAX_AXES];
    int64_t dilation[OLACONV_MAX_AXES];
    olaconv_mode mode;
    olaconv_boundary boundary;
    WorkloadLayout layout;
    Epilogue epilogue;
} Workload;

/* Fills a cross-correlation in host memory, or fails as olaconv_set_mode does. */
olaconv_status workload_problem(const Workload *workload, olaconv_problem *problem);

typedef struct WorkloadList {
    Workload *rows; /* to be freed */
    int count;
} WorkloadList;

#endif
