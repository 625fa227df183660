/* Writes workloads in normal form. */
#include "bench/workloads/columns.h"
#include "bench/workloads/workload_file.h"

#include <inttypes.h>

static void write_choice(FILE *file, Column column, int value) {
    for (const Choice *choice = workload_columns[column].choices; choice->word; choice++)
        if (choice->value == value)
            fprintf(file, "\t%s", choice->word);
}

static void write_numbers(FILE *file, const int64_t *values, int count) {
    for (int index = 0; index < count; index++)
        fprintf(file, "%c%" PRId64, index ? 'x' : '\t', values[index]);
}

static void write_epilogue(FILE *file, const Epilogue *epilogue) {
    int stages = 0;
    fputc('\t', file);
    if (epilogue->has_bias)
        fprintf(file, "%sbias", stages++ ? "+" : "");
    if (epilogue->activation)
        fprintf(file, "%s%s", stages++ ? "+" : "", activation_words[epilogue->activation]);
    if (epilogue->pooling)
        fprintf(file, "%s%s%" PRId64, stages++ ? "+" : "",
                epilogue->pooling == OLACONV_POOLING_MAX ? "max" : "average",
                epilogue->pool_window);
    if (stages == 0)
        fputs("none", file);
}

/* In the order of Column. */
static void write_row(FILE *file, const Workload *row) {
    fputs(row->name, file);
    write_choice(file, DTYPE, row->dtype);
    write_numbers(file, &row->batch, 1);
    write_numbers(file, &row->in_channels, 1);
    write_numbers(file, &row->out_channels, 1);
    write_numbers(file, &row->groups, 1);
    write_numbers(file, row->size, row->axes);
    write_numbers(file, row->taps, row->axes);
    write_numbers(file, row->step, row->axes);
    write_choice(file, PADDING, row->mode);
    write_choice(file, BOUNDARY, row->boundary);
    write_numbers(file, row->dilation, row->axes);
    write_choice(file, LAYOUT, row->layout);
    write_choice(file, FILTER_DTYPE, row->filter_dtype);
    write_epilogue(file, &row->epilogue);
    fputc('\n', file);
}

void workloads_write(FILE *file, const WorkloadList *list) {
    for (Column column = NAME; column < COLUMN_COUNT; column++)
        fprintf(file, "%s%c", workload_columns[column].name,
                column + 1 < COLUMN_COUNT ? '\t' : '\n');
    for (int index = 0; index < list->count; index++)
        write_row(file, &list->rows[index]);
}
