/* Splits text into rows of cells, as spreadsheets and editors save them.
 *
 * Lines may end in LF, CR LF or CR. Cells are separated by tabs, or by commas or semicolons if the
 * first row has no tab. A cell may be in double quotes, inside which a doubled quote stands for
 * one. Spaces round a cell, empty cells at the end of a row, empty rows, and rows that start with #
 * are dropped. Each function dies, with EXIT_USAGE, on text that it cannot read. */
#ifndef OLACONV_BENCH_TABLE_H
#define OLACONV_BENCH_TABLE_H

#include <stdbool.h>
#include <stdio.h>

typedef struct Table {
    const char *title; /* for messages */
    int line;          /* where the current row starts, counting from 1 */
    char **cells;      /* the current row's; they last until table_close */
    int cell_count;

    char *text, *cursor;
    int cursor_line;
    char separator; /* 0 until the first row is read */
} Table;

/* Reads the whole file, and closes it. It may be the NULL of a failed fopen. */
Table table_open(FILE *file, const char *title);
void table_close(Table *table);

/* False at the end of the text. */
bool table_next_row(Table *table);

/* Dies with a message that starts with the title and the current row's line. */
_Noreturn void table_refuse(const Table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
