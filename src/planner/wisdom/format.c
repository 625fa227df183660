/* Wisdom as text. Users keep such texts, so every later release must read this version. */
#include "runtime/error.h"
#include "src/planner/wisdom/table.h"
#include "src/problem/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { VERSION = 1, FIELDS = 4, MOST_DIGITS = 18 };

static const char HEADING[] = "olaconv wisdom", ENDING[] = "end",
                  BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

static void append_entry(void *text, const char *key, const Finding *finding) {
    append(text, "%s | %s | %" PRId64 "\n", key, finding->name, finding->nanoseconds);
}

size_t olaconv_wisdom_export(const olaconv_wisdom *wisdom, char *buffer, size_t capacity) {
    Writer text = writer_into(buffer, capacity);
    append(&text, "%s %d\n# card | problem | candidate | nanoseconds\n", HEADING, VERSION);
    if (wisdom)
        wisdom_visit(wisdom, append_entry, &text);
    append(&text, "%s\n", ENDING);
    return text.length;
}

/* Characters with no zero after them. */
typedef struct Slice {
    const char *start;
    size_t length;
} Slice;

static bool is_blank(char character) {
    return character == ' ' || character == '\t';
}

static Slice trimmed(Slice slice) {
    while (slice.length > 0 && is_blank(slice.start[slice.length - 1]))
        slice.length--;
    for (; slice.length > 0 && is_blank(*slice.start); slice.length--)
        slice.start++;
    return slice;
}

/* Removes the word, if the slice starts with it. */
static bool take_word(Slice *slice, const char *word) {
    const size_t length = strlen(word);
    if (slice->length < length || memcmp(slice->start, word, length) != 0)
        return false;
    *slice = (Slice){slice->start + length, slice->length - length};
    return true;
}

/* Removes and returns all before the first of the `ends`. */
static Slice take_until(Slice *slice, const char *ends) {
    size_t length = 0;
    while (length < slice->length && !(slice->start[length] && strchr(ends, slice->start[length])))
        length++;
    const Slice taken = {slice->start, length};
    *slice = (Slice){slice->start + length, slice->length - length};
    return taken;
}

/* -1 if it is not a whole number. */
static int64_t number_in(Slice slice) {
    int64_t number = slice.length > 0 && slice.length <= MOST_DIGITS ? 0 : -1;
    for (size_t i = 0; i < slice.length && number >= 0; i++)
        number = slice.start[i] >= '0' && slice.start[i] <= '9' ? 10 * number + slice.start[i] - '0'
                                                                : -1;
    return number;
}

static olaconv_status read_heading(Slice line) {
    const int64_t version = take_word(&line, HEADING) ? number_in(trimmed(line)) : -1;
    if (version < 1)
        return FAIL(OLACONV_ERROR_INVALID, "it must be \"%s %d\"", HEADING, VERSION);
    if (version > VERSION)
        return FAIL(OLACONV_ERROR_UNSUPPORTED,
                    "this is version %" PRId64 ", and olaconv %s reads up to %d", version,
                    olaconv_version(), VERSION);
    return OLACONV_OK;
}

static olaconv_status read_entry(olaconv_wisdom *wisdom, Slice line) {
    Slice field[FIELDS];
    for (int index = 0; index < FIELDS; index++) {
        field[index] = trimmed(take_until(&line, "|"));
        if (field[index].length == 0 || take_word(&line, "|") != (index < FIELDS - 1))
            return FAIL(OLACONV_ERROR_INVALID,
                        "it must be \"card | problem | candidate | nanoseconds\", or \"%s\"",
                        ENDING);
    }
    char key[KEY_BYTES];
    Finding finding = {.nanoseconds = number_in(field[3])};
    if (field[0].length + strlen(" | ") + field[1].length >= sizeof key ||
        field[2].length >= sizeof finding.name)
        return FAIL(OLACONV_ERROR_INVALID, "it is longer than any entry");
    if (finding.nanoseconds < 0)
        return FAIL(OLACONV_ERROR_INVALID, "its time must be a whole number of nanoseconds");
    snprintf(key, sizeof key, "%.*s | %.*s", (int)field[0].length, field[0].start,
             (int)field[1].length, field[1].start);
    memcpy(finding.name, field[2].start, field[2].length);
    return wisdom_record(wisdom, key, &finding);
}

/* Files that were joined have a heading after an ending. */
typedef enum Progress { BEFORE_HEADING, IN_ENTRIES, ENDED } Progress;

static olaconv_status read_line(olaconv_wisdom *wisdom, Slice line, Progress *progress) {
    if (*progress != IN_ENTRIES)
        take_word(&line, BYTE_ORDER_MARK);
    line = trimmed(line);
    for (size_t i = 0; i < line.length; i++)
        if ((unsigned char)line.start[i] < ' ' && line.start[i] != '\t')
            return FAIL(OLACONV_ERROR_INVALID,
                        "it has the control character %d; wisdom is UTF-8 text", line.start[i]);
    if (line.length == 0 || *line.start == '#')
        return OLACONV_OK;
    if (*progress != IN_ENTRIES) {
        *progress = IN_ENTRIES;
        return read_heading(line);
    }
    if (line.length != strlen(ENDING) || !take_word(&line, ENDING))
        return read_entry(wisdom, line);
    *progress = ENDED;
    return OLACONV_OK;
}

static olaconv_status read_text(olaconv_wisdom *wisdom, Slice text) {
    Progress progress = BEFORE_HEADING;
    size_t number = 0;
    do {
        number++;
        const olaconv_status status = read_line(wisdom, take_until(&text, "\r\n"), &progress);
        if (status != OLACONV_OK)
            return FAIL(status, "line %zu of the wisdom: %s", number, olaconv_last_error());
        take_word(&text, "\r");
        take_word(&text, "\n");
    } while (text.length > 0);
    if (progress != ENDED)
        return FAIL(OLACONV_ERROR_INVALID,
                    "line %zu of the wisdom: the text is cut short here, without the line \"%s\"",
                    number, ENDING);
    return OLACONV_OK;
}

olaconv_status olaconv_wisdom_import(olaconv_wisdom *wisdom, const char *text, size_t length) {
    if (!wisdom || !text)
        return FAIL(OLACONV_ERROR_INVALID, "%s is NULL", wisdom ? "text" : "wisdom");
    olaconv_wisdom *read;
    TRY(olaconv_wisdom_create(&read));
    olaconv_status status = read_text(read, (Slice){text, length});
    if (status == OLACONV_OK)
        status = wisdom_merge(wisdom, read);
    olaconv_wisdom_destroy(read);
    return status;
}
