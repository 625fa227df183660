#include "bench/workloads/table.h"
#include "bench/common/report.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

static const char UTF8_MARK[] = "\xef\xbb\xbf", NO_BREAK_SPACE[] = "\xc2\xa0";

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Turns CR LF and CR into LF, and a no-break space into a space. */
static void normalise_blanks(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (starts_with(from, NO_BREAK_SPACE)) {
            *to++ = ' ';
            from++;
        } else if (!starts_with(from, "\r\n")) {
            *to++ = *from == '\r' ? '\n' : *from;
        }
    }
    *to = '\0';
}

Table table_open(FILE *file, const char *title) {
    Table table = {.title = title, .cursor_line = 1};
    size_t capacity = 0;
    const ssize_t length = file ? getdelim(&table.text, &capacity, '\0', file) : -1;
    if (!file || ferror(file))
        die(EXIT_USAGE, "cannot read %s: %s", title, strerror(errno));
    fclose(file);
    if (length <= 0)
        die(EXIT_USAGE, "%s is empty", title);
    /* Reading stops at a zero byte, which UTF-16 has in every tab and UTF-8 text never has. */
    if (table.text[length - 1] == '\0')
        die(EXIT_USAGE, "%s is in UTF-16, or is not text; save it as UTF-8", title);

    normalise_blanks(table.text);
    table.cursor = table.text + (starts_with(table.text, UTF8_MARK) ? strlen(UTF8_MARK) : 0);
    return table;
}

void table_close(Table *table) {
    free(table->text);
    free(table->cells);
}

void table_refuse(const Table *table, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    die(EXIT_USAGE, "%s:%d: %s", table->title, table->line, message);
}

static char separator_of_line(const char *line) {
    for (const char *candidate = "\t;,"; *candidate; candidate++)
        if (memchr(line, *candidate, strcspn(line, "\n")))
            return *candidate;
    return '\t';
}

/* Moves what is between the quotes at the cursor to where the opening quote was, and gives its new
 * end. The cursor ends up after the closing quote. */
static char *unquote(Table *table) {
    char *to = table->cursor, *from = to + 1;
    for (; *from != '"' || from[1] == '"'; from++) {
        if (!*from)
            table_refuse(table, "a quote is opened here and never closed");
        table->cursor_line += *from == '\n';
        from += *from == '"';
        *to++ = *from;
    }
    table->cursor = from + 1;
    return to;
}

/* Adds the cell at the cursor to the row, terminated in place. False if it is the row's last. */
static bool read_cell(Table *table, char separator) {
    char *start = table->cursor += strspn(table->cursor, " ");
    char *end = *start == '"' ? unquote(table) : start;
    const size_t unquoted = strcspn(table->cursor, (char[]){separator, '\n', '\0'});
    memmove(end, table->cursor, unquoted);
    end += unquoted;
    table->cursor += unquoted;

    const char terminator = *table->cursor;
    table->cursor += terminator != '\0';
    table->cursor_line += terminator == '\n';
    while (end > start && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = '\0';
    table->cells = resize(table->cells, table->cell_count + 1, sizeof *table->cells);
    table->cells[table->cell_count++] = start + strspn(start, " \t");
    return terminator == separator;
}

bool table_next_row(Table *table) {
    while (*table->cursor) {
        table->line = table->cursor_line;
        table->cell_count = 0;
        if (table->cursor[strspn(table->cursor, " ")] == '#') /* its quotes need not be paired */
            table->cursor += strcspn(table->cursor, "\n");
        const char separator =
            table->separator ? table->separator : separator_of_line(table->cursor);
        while (read_cell(table, separator))
            continue;
        while (table->cell_count > 0 && !table->cells[table->cell_count - 1][0])
            table->cell_count--;
        if (table->cell_count > 0 && table->cells[0][0] != '#') {
            table->separator = separator;
            return true;
        }
    }
    return false;
}
