/* Reads a workloads file: a table whose header names the columns, in any order. */
#include "bench/common/report.h"
#include "bench/workloads/columns.h"
#include "bench/workloads/table.h"
#include "bench/workloads/workload_file.h"
#include "builtin_workloads.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum { ABSENT = -1 };

typedef struct Reader {
    Table table;
    int width;                      /* the cells in the header */
    int position[COLUMN_COUNT];     /* of each column in a row, or ABSENT */
    const char *cell[COLUMN_COUNT]; /* the current row's, in lower case but for the name */
} Reader;

/* Ignores case and what separates words, so that "In Channels" matches in_channels. */
static bool words_match(const char *text, const char *word) {
    for (;; text++, word++) {
        text += strspn(text, " _-");
        word += strspn(word, " _-");
        if (tolower((unsigned char)*text) != *word)
            return false;
        if (!*word)
            return true;
    }
}

/* COLUMN_COUNT if the heading names none. */
static Column column_named(const char *heading) {
    Column column = NAME;
    while (column < COLUMN_COUNT && !words_match(heading, workload_columns[column].name))
        column++;
    return column;
}

static void read_header(Reader *reader) {
    const Table *table = &reader->table;
    reader->width = table->cell_count;
    for (Column column = NAME; column < COLUMN_COUNT; column++) {
        reader->position[column] = ABSENT;
        for (int position = 0; position < reader->width; position++) {
            if (column_named(table->cells[position]) != column)
                continue;
            if (reader->position[column] != ABSENT)
                table_refuse(table, "the header has \"%s\" twice", workload_columns[column].name);
            reader->position[column] = position;
        }
        if (reader->position[column] == ABSENT && !workload_columns[column].fallback)
            table_refuse(table,
                         "the header has no \"%s\" column; it needs tabs between its columns, and "
                         "any line above it must start with #",
                         workload_columns[column].name);
    }
    /* An unknown column may be a misspelt optional one, so it is not dropped in silence. */
    for (int position = 0; position < reader->width; position++)
        if (table->cells[position][0] && column_named(table->cells[position]) == COLUMN_COUNT)
            print_warning("%s:%d: ignoring the column \"%s\"", table->title, table->line,
                          table->cells[position]);
}

static char *lower_case(char *text) {
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return text;
}

/* An empty cell takes its column's default. */
static void assign_cells(Reader *reader) {
    const Table *table = &reader->table;
    if (table->cell_count > reader->width)
        table_refuse(table, "%d cells, but the header has %d", table->cell_count, reader->width);
    for (Column column = NAME; column < COLUMN_COUNT; column++) {
        const int position = reader->position[column];
        char *cell =
            position != ABSENT && position < table->cell_count ? table->cells[position] : NULL;
        if (cell && *cell)
            reader->cell[column] = column == NAME ? cell : lower_case(cell);
        else if (workload_columns[column].fallback)
            reader->cell[column] = workload_columns[column].fallback;
        else
            table_refuse(table, "the row has no %s; it has %d cells, and the header %d",
                         workload_columns[column].name, table->cell_count, reader->width);
    }
}

static int read_choice(const Reader *reader, Column column) {
    char known[128] = "";
    for (const Choice *choice = workload_columns[column].choices; choice->word; choice++) {
        if (words_match(reader->cell[column], choice->word))
            return choice->value;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", choice->word);
    }
    table_refuse(&reader->table, "%s is \"%s\"; it must be one of %s",
                 workload_columns[column].name, reader->cell[column], known);
}

/* Steps past `word`, and any spaces after it, if the text starts with it. */
static bool take(const char **text, const char *word) {
    bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    *text += strspn(*text, " ");
    return found;
}

/* Steps past a positive integer, which a data frame may have written as 64.0 or 6.4e+01. It refuses
 * 10.000, where the point may separate thousands. */
static bool take_integer(const char **text, int64_t *value) {
    char number[32], *end = NULL;
    const int length = (int)strspn(*text, "0123456789.e+");
    if (snprintf(number, sizeof number, "%.*s", length, *text) >= (int)sizeof number)
        return false;
    const double real = strtod(number, &end);
    const char *point = strchr(number, '.');
    const bool is_ambiguous = point && strlen(point + 1) == 3 && !strchr(number, 'e');
    if (*end || is_ambiguous || !(real >= 1 && real < 0x1p53) || real != floor(real))
        return false;
    *value = (int64_t)real;
    return take(text, number);
}

/* Reads "A", "AxB" or "AxBxC" and gives the number of values. */
static int read_numbers(const Reader *reader, Column column, int64_t *values, int capacity) {
    const char *text = reader->cell[column];
    for (int count = 0; count < capacity && take_integer(&text, &values[count]); count++) {
        if (!*text)
            return count + 1;
        if (!take(&text, "x"))
            break;
    }
    table_refuse(&reader->table, "%s is \"%s\"; it must be %s", workload_columns[column].name,
                 reader->cell[column],
                 capacity == 1 ? "a positive integer" : "1 to 3 positive integers joined by x");
}

/* One value stands for every axis. */
static void read_per_axis(const Reader *reader, Column column, int64_t *values, int axes) {
    int count = read_numbers(reader, column, values, OLACONV_MAX_AXES);
    if (count != 1 && count != axes)
        table_refuse(&reader->table, "%s has %d axes, but size has %d",
                     workload_columns[column].name, count, axes);
    for (int axis = count; axis < axes; axis++)
        values[axis] = values[0];
}

/* As `take`, for a whole word and the plus sign that joins it to another. */
static bool take_stage(const char **text, const char *word) {
    const char *rest = *text;
    bool found = take(&rest, word) && (!*rest || (take(&rest, "+") && *rest));
    *text = found ? rest : *text;
    return found;
}

/* The library's stages have one order, so a row that lists them in another is refused. */
static Epilogue read_epilogue(const Reader *reader) {
    Epilogue epilogue = {0};
    const char *text = reader->cell[EPILOGUE];
    if (strcmp(text, "none") == 0)
        return epilogue;
    epilogue.has_bias = take_stage(&text, "bias");
    for (int each = 1; each < ACTIVATION_COUNT && !epilogue.activation; each++)
        if (take_stage(&text, activation_words[each]))
            epilogue.activation = (olaconv_activation)each;
    epilogue.pooling = take(&text, "max")       ? OLACONV_POOLING_MAX
                       : take(&text, "average") ? OLACONV_POOLING_AVERAGE
                                                : OLACONV_POOLING_NONE;
    if (epilogue.pooling && isdigit((unsigned char)*text)) {
        char *end = NULL;
        epilogue.pool_window = strtoll(text, &end, 10);
        text = end;
    }
    if (*text || text == reader->cell[EPILOGUE] || (epilogue.pooling && epilogue.pool_window < 1))
        table_refuse(&reader->table,
                     "epilogue is \"%s\"; it must be none, or any of bias, one of relu, silu, gelu "
                     "and gelu_tanh, and maxN or averageN, in that order and joined by +",
                     reader->cell[EPILOGUE]);
    return epilogue;
}

/* Results carry the name as it is, so it must not need quotes or look like a comment. */
static void read_name(const Reader *reader, char name[NAME_BYTES]) {
    int length = snprintf(name, NAME_BYTES, "%s", reader->cell[NAME]);
    if (length < 1 || length >= NAME_BYTES)
        table_refuse(&reader->table, "a name must have 1 to %d characters", NAME_BYTES - 1);
    if (strpbrk(name, "\t\n") || strchr("#\"", name[0]))
        table_refuse(&reader->table,
                     "a name must not have a tab or a line break, or start with # or a quote");
}

static Workload read_row(const Reader *reader) {
    Workload row = {0};
    read_name(reader, row.name);
    row.dtype = (olaconv_dtype)read_choice(reader, DTYPE);
    read_numbers(reader, BATCH, &row.batch, 1);
    read_numbers(reader, IN_CHANNELS, &row.in_channels, 1);
    read_numbers(reader, OUT_CHANNELS, &row.out_channels, 1);
    read_numbers(reader, GROUPS, &row.groups, 1);
    row.axes = read_numbers(reader, SIZE, row.size, OLACONV_MAX_AXES);
    read_per_axis(reader, FILTER, row.taps, row.axes);
    read_per_axis(reader, STRIDE, row.step, row.axes);
    read_per_axis(reader, DILATION, row.dilation, row.axes);
    row.mode = (olaconv_mode)read_choice(reader, PADDING);
    row.boundary = (olaconv_boundary)read_choice(reader, BOUNDARY);
    row.layout = (WorkloadLayout)read_choice(reader, LAYOUT);
    row.filter_dtype = (olaconv_dtype)read_choice(reader, FILTER_DTYPE);
    row.epilogue = read_epilogue(reader);

    if (row.in_channels % row.groups != 0)
        table_refuse(&reader->table, "groups (%s) must divide in_channels (%s)",
                     reader->cell[GROUPS], reader->cell[IN_CHANNELS]);
    olaconv_problem problem;
    if (workload_problem(&row, &problem) != OLACONV_OK)
        table_refuse(&reader->table, "%s", olaconv_last_error());
    return row;
}

static bool has_row(const WorkloadList *list, const char *name) {
    for (int index = 0; index < list->count; index++)
        if (strcmp(list->rows[index].name, name) == 0)
            return true;
    return false;
}

static bool is_wanted(const char *name, char *const *names, int name_count) {
    for (int index = 0; index < name_count; index++)
        if (strcmp(names[index], name) == 0)
            return true;
    return name_count == 0;
}

static WorkloadList read_rows(FILE *file, const char *title) {
    Reader reader = {.table = table_open(file, title)};
    WorkloadList list = {0};
    if (table_next_row(&reader.table))
        read_header(&reader);
    while (table_next_row(&reader.table)) {
        assign_cells(&reader);
        const Workload row = read_row(&reader);
        if (has_row(&list, row.name))
            table_refuse(&reader.table, "an earlier row is also named \"%s\"", row.name);
        list.rows = resize(list.rows, list.count + 1, sizeof row);
        list.rows[list.count++] = row;
    }
    table_close(&reader.table);
    if (list.count == 0)
        die(EXIT_USAGE, "%s has no rows", title);
    return list;
}

WorkloadList workloads_read(const char *path, char *const *names, int name_count) {
    static char builtin[] = BUILTIN_WORKLOADS;
    const char *title = path ? path : "the built-in workloads.tsv";
    WorkloadList list =
        read_rows(path ? fopen(path, "r") : fmemopen(builtin, strlen(builtin), "r"), title);
    for (int index = 0; index < name_count; index++)
        if (!has_row(&list, names[index]))
            die(EXIT_USAGE, "%s has no row named \"%s\"", title, names[index]);

    int kept = 0;
    for (int index = 0; index < list.count; index++)
        if (is_wanted(list.rows[index].name, names, name_count))
            list.rows[kept++] = list.rows[index];
    list.count = kept;
    return list;
}
