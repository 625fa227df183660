/* Writes files without harm to those that exist. The examples use this too.
 *
 * A function that can fail gives NULL on success, and otherwise a message, which is valid until the
 * next call. */
#ifndef OLACONV_BENCH_OUTPUT_FILE_H
#define OLACONV_BENCH_OUTPUT_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct FileUse {
    const char *role; /* for messages, such as "the input" or "--tsv" */
    const char *path; /* NULL if there is no such file in this run */
    enum { FILE_READ, FILE_WRITTEN, FILE_ALREADY_OPEN } access; /* the last is for stdout */
} FileUse;

/* Fails if an output cannot be written, or if two of the uses, not both reads, are of one file.
 * Files are compared by device and inode, so no spelling of a path gets past. Nothing changes on
 * disk. Call it before any slow work. */
const char *check_file_uses(const FileUse *uses, int count);

/* The stream goes to PATH.partial-XXXXXX, which takes the place of PATH only when it is committed.
 * A pipe or a device is written directly. */
typedef struct OutputFile {
    FILE *stream;
    char path[PATH_MAX];         /* with symbolic links resolved, so that they survive */
    char partial[PATH_MAX + 16]; /* empty for a pipe or a device */
} OutputFile;

const char *output_file_open(OutputFile *output, const char *path);

/* Each closes the stream. A commit fails, and leaves PATH as it was, if any write failed. */
const char *output_file_commit(OutputFile *output);
void output_file_discard(OutputFile *output);

#endif
