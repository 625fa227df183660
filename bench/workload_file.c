/* Reads a workloads file: tab-separated, with a header that names the columns in any order. */
#include "builtin_workloads.h"
#include "report.h"
#include "workload.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>

typedef enum Column {
    NAME,
    DTYPE,
    BATCH,
    IN_CHANNELS,
    OUT_CHANNELS,
    GROUPS,
    SIZE,
    FILTER,
    STRIDE,
    PADDING,
    BOUNDARY,
    DILATION,
    LAYOUT,
    FILTER_DTYPE,
    EPILOGUE,
    COLUMN_COUNT,
} Column;

static const struct {
    const char *name;
    const char *fallback; /* NULL if the column is required */
} columns[COLUMN_COUNT] = {
    [NAME] = {"name", NULL},
    [DTYPE] = {"dtype", NULL},
    [BATCH] = {"batch", NULL},
    [IN_CHANNELS] = {"in_channels", NULL},
    [OUT_CHANNELS] = {"out_channels", NULL},
    [GROUPS] = {"groups", NULL},
    [SIZE] = {"size", NULL},
    [FILTER] = {"filter", NULL},
    [STRIDE] = {"stride", NULL},
    [PADDING] = {"padding", NULL},
    [BOUNDARY] = {"boundary", "constant"},
    [DILATION] = {"dilation", "1"},
    [LAYOUT] = {"layout", "channels-first"},
    [FILTER_DTYPE] = {"filter_dtype", "same"},
    [EPILOGUE] = {"epilogue", "none"},
};

/* The words that a column takes, ended by an entry with no word. */
typedef struct Choice {
    const char *word;
    int value;
} Choice;

static const Choice dtypes[] = {
    {"f32", OLACONV_F32}, {"f64", OLACONV_F64},   {"c64", OLACONV_C64}, {"c128", OLACONV_C128},
    {"f16", OLACONV_F16}, {"bf16", OLACONV_BF16}, {"i8", OLACONV_I8},   {NULL, 0},
};
static const Choice filter_dtypes[] = {
    {"same", 0},        {"f32", OLACONV_F32},
    {"i8", OLACONV_I8}, {"e4m3", OLACONV_E4M3},
    {"i4", OLACONV_I4}, {NULL, 0},
};
static const Choice modes[] = {
    {"full", OLACONV_FULL},
    {"valid", OLACONV_VALID},
    {"same", OLACONV_SAME},
    {"causal", OLACONV_CAUSAL},
    {NULL, 0},
};
static const Choice boundaries[] = {
    {"constant", OLACONV_BOUNDARY_CONSTANT},   {"nearest", OLACONV_BOUNDARY_NEAREST},
    {"symmetric", OLACONV_BOUNDARY_SYMMETRIC}, {"mirror", OLACONV_BOUNDARY_MIRROR},
    {"wrap", OLACONV_BOUNDARY_WRAP},           {NULL, 0},
};
static const Choice layouts[] = {{"channels-first", false}, {"channels-last", true}, {NULL, 0}};

typedef struct Reader {
    const char *path;
    int line;
    int width;                      /* columns in the header; 0 until it is read */
    Column order[COLUMN_COUNT];     /* by position in a line */
    const char *cell[COLUMN_COUNT]; /* the current row */
} Reader;

__attribute__((format(printf, 2, 3))) static _Noreturn void refuse(const Reader *reader,
                                                                   const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    die(EXIT_USAGE, "%s:%d: %s", reader->path, reader->line, message);
}

/* Ends the cell at *cursor and steps past it; *cursor is NULL after the last. */
static char *next_cell(char **cursor) {
    char *cell = *cursor;
    *cursor = strchr(cell, '\t');
    if (*cursor)
        *(*cursor)++ = '\0';
    return cell;
}

static void read_header(Reader *reader, char *line) {
    bool present[COLUMN_COUNT] = {false};
    while (line) {
        const char *name = next_cell(&line);
        Column column = NAME;
        while (column < COLUMN_COUNT && strcmp(columns[column].name, name) != 0)
            column++;
        if (column == COLUMN_COUNT)
            refuse(reader, "the tab-separated header has an unknown column, \"%s\"", name);
        if (present[column])
            refuse(reader, "the header has \"%s\" twice", name);
        present[column] = true;
        reader->order[reader->width++] = column;
    }
    for (Column column = NAME; column < COLUMN_COUNT; column++) {
        if (!present[column] && !columns[column].fallback)
            refuse(reader, "the header has no \"%s\" column", columns[column].name);
        reader->cell[column] = columns[column].fallback;
    }
}

static void split_row(Reader *reader, char *line) {
    int count = 0;
    for (; line; count++) {
        const char *cell = next_cell(&line);
        if (count < reader->width)
            reader->cell[reader->order[count]] = cell;
    }
    if (count != reader->width)
        refuse(reader, "%d tab-separated cells, but the header has %d", count, reader->width);
}

static int read_choice(const Reader *reader, Column column, const Choice *choices) {
    char known[128] = "";
    for (const Choice *choice = choices; choice->word; choice++) {
        if (strcmp(choice->word, reader->cell[column]) == 0)
            return choice->value;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", choice->word);
    }
    refuse(reader, "%s is \"%s\"; it must be one of %s", columns[column].name, reader->cell[column],
           known);
}

/* Reads "A", "AxB" or "AxBxC" and gives the number of values. */
static int read_numbers(const Reader *reader, Column column, int64_t *values, int capacity) {
    const char *text = reader->cell[column];
    for (int count = 0; count < capacity && isdigit((unsigned char)*text); count++) {
        char *end = NULL;
        errno = 0;
        values[count] = strtoll(text, &end, 10);
        if (errno != 0 || values[count] < 1 || (*end != '\0' && *end != 'x'))
            break;
        if (*end == '\0')
            return count + 1;
        text = end + 1;
    }
    refuse(reader, "%s is \"%s\"; it must be %s", columns[column].name, reader->cell[column],
           capacity == 1 ? "a positive integer" : "1 to 3 positive integers joined by x");
}

/* One value stands for every axis. */
static void read_per_axis(const Reader *reader, Column column, int64_t *values, int axes) {
    int count = read_numbers(reader, column, values, OLACONV_MAX_AXES);
    if (count != 1 && count != axes)
        refuse(reader, "%s has %d axes, but size has %d", columns[column].name, count, axes);
    for (int axis = count; axis < axes; axis++)
        values[axis] = values[0];
}

/* Steps past `word` if the text starts with it. */
static bool take(const char **text, const char *word) {
    bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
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
    if (take_stage(&text, "relu"))
        epilogue.activation = OLACONV_ACTIVATION_RELU;
    epilogue.pooling = take(&text, "max")       ? OLACONV_POOLING_MAX
                       : take(&text, "average") ? OLACONV_POOLING_AVERAGE
                                                : OLACONV_POOLING_NONE;
    if (epilogue.pooling && isdigit((unsigned char)*text)) {
        char *end = NULL;
        epilogue.pool_window = strtoll(text, &end, 10);
        text = end;
    }
    if (*text || text == reader->cell[EPILOGUE] || (epilogue.pooling && epilogue.pool_window < 1))
        refuse(reader,
               "epilogue is \"%s\"; it must be none, or any of bias, relu, and maxN or averageN, "
               "in that order and joined by +",
               reader->cell[EPILOGUE]);
    return epilogue;
}

static Workload read_row(const Reader *reader) {
    Workload row = {0};
    int length = snprintf(row.name, sizeof row.name, "%s", reader->cell[NAME]);
    if (length < 1 || length >= NAME_BYTES)
        refuse(reader, "a name must have 1 to %d characters", NAME_BYTES - 1);
    row.dtype = (olaconv_dtype)read_choice(reader, DTYPE, dtypes);
    read_numbers(reader, BATCH, &row.batch, 1);
    read_numbers(reader, IN_CHANNELS, &row.in_channels, 1);
    read_numbers(reader, OUT_CHANNELS, &row.out_channels, 1);
    read_numbers(reader, GROUPS, &row.groups, 1);
    row.axes = read_numbers(reader, SIZE, row.size, OLACONV_MAX_AXES);
    read_per_axis(reader, FILTER, row.taps, row.axes);
    read_per_axis(reader, STRIDE, row.step, row.axes);
    read_per_axis(reader, DILATION, row.dilation, row.axes);
    row.mode = (olaconv_mode)read_choice(reader, PADDING, modes);
    row.boundary = (olaconv_boundary)read_choice(reader, BOUNDARY, boundaries);
    row.channels_last = read_choice(reader, LAYOUT, layouts);
    row.filter_dtype = (olaconv_dtype)read_choice(reader, FILTER_DTYPE, filter_dtypes);
    row.epilogue = read_epilogue(reader);

    if (row.in_channels % row.groups != 0)
        refuse(reader, "groups (%s) must divide in_channels (%s)", reader->cell[GROUPS],
               reader->cell[IN_CHANNELS]);
    olaconv_problem problem;
    if (workload_problem(&row, &problem) != OLACONV_OK)
        refuse(reader, "%s", olaconv_last_error());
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

static void append(WorkloadList *list, const Workload *row) {
    list->rows = resize(list->rows, list->count + 1, sizeof *row);
    list->rows[list->count++] = *row;
}

static WorkloadList read_and_close(FILE *file, const char *title, char *const *names,
                                   int name_count) {
    Reader reader = {.path = title};
    if (!file)
        die(EXIT_USAGE, "cannot read %s: %s", reader.path, strerror(errno));

    WorkloadList list = {0};
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) >= 0) {
        reader.line++;
        line[strcspn(line, "\r\n")] = '\0';
        if (line[0] == '\0' || line[0] == '#')
            continue;
        if (reader.width == 0) {
            read_header(&reader, line);
            continue;
        }
        split_row(&reader, line);
        Workload row = read_row(&reader);
        if (has_row(&list, row.name))
            refuse(&reader, "an earlier row is also named \"%s\"", row.name);
        if (is_wanted(row.name, names, name_count))
            append(&list, &row);
    }
    if (ferror(file))
        die(EXIT_USAGE, "cannot read %s: %s", reader.path, strerror(errno));
    free(line);
    fclose(file);

    for (int index = 0; index < name_count; index++)
        if (!has_row(&list, names[index]))
            die(EXIT_USAGE, "%s has no row named \"%s\"", reader.path, names[index]);
    if (list.count == 0)
        die(EXIT_USAGE, "%s has no rows", reader.path);
    return list;
}

WorkloadList workloads_parse(const char *title, const char *text, char *const *names,
                             int name_count) {
    return read_and_close(fmemopen((char *)text, strlen(text), "r"), title, names, name_count);
}

WorkloadList workloads_read(const char *path, char *const *names, int name_count) {
    return path ? read_and_close(fopen(path, "r"), path, names, name_count)
                : workloads_parse("the built-in workloads.tsv", BUILTIN_WORKLOADS, names,
                                  name_count);
}
