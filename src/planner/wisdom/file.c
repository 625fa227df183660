/* Wisdom's text in a file. */
#define _XOPEN_SOURCE 700 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "olaconv/wisdom.h"
#include "runtime/error.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A million entries. Anything larger is another kind of file. */
enum { MOST_BYTES = 256 << 20 };

static olaconv_status file_failure(const char *action, const char *path) {
    char reason[128] = "";
    (void)strerror_r(errno, reason, sizeof reason);
    return FAIL(OLACONV_ERROR_FILE, "cannot %s %.200s: %s", action, path, reason);
}

/* On failure *text keeps its size. */
static olaconv_status resize(char **text, size_t bytes) {
    char *resized = realloc(*text, bytes);
    if (!resized)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for wisdom's text");
    *text = resized;
    return OLACONV_OK;
}

static olaconv_status read_all(FILE *file, const char *path, char **text, size_t *length) {
    for (size_t capacity = 1 << 16; !feof(file); capacity *= 2) {
        if (capacity > MOST_BYTES)
            return FAIL(OLACONV_ERROR_INVALID, "%.200s is too large to be wisdom", path);
        TRY(resize(text, capacity));
        *length += fread(*text + *length, 1, capacity - *length, file);
        if (ferror(file))
            return file_failure("read", path);
    }
    return OLACONV_OK;
}

olaconv_status olaconv_wisdom_load(olaconv_wisdom *wisdom, const char *path) {
    if (!wisdom || !path)
        return FAIL(OLACONV_ERROR_INVALID, "%s is NULL", wisdom ? "path" : "wisdom");
    FILE *file = fopen(path, "rbe");
    if (!file)
        return file_failure("open", path);
    char *text = NULL;
    size_t length = 0;
    olaconv_status status = read_all(file, path, &text, &length);
    fclose(file);
    if (status == OLACONV_OK && (status = olaconv_wisdom_import(wisdom, text, length)))
        set_error_message("%.200s: %s", path, olaconv_last_error());
    free(text);
    return status;
}

/* Another thread may add an entry between asking the length and writing. */
static olaconv_status export_all(const olaconv_wisdom *wisdom, char **text) {
    for (size_t capacity = 0;;) {
        const size_t length = olaconv_wisdom_export(wisdom, *text, capacity);
        if (length < capacity)
            return OLACONV_OK;
        capacity = length + 1;
        TRY(resize(text, capacity));
    }
}

/* Writes beside the file and renames. A link is followed, and a file keeps its permissions. */
static olaconv_status replace_file(const char *path, const char *text) {
    enum { ATTEMPTS = 1000 };
    char resolved[PATH_MAX], temporary[PATH_MAX + 32];
    const char *target = realpath(path, resolved) ? resolved : path;
    struct stat old;
    const bool exists = stat(target, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return FAIL(OLACONV_ERROR_FILE, "cannot replace %.200s: it is not a regular file", path);

    FILE *file = NULL;
    for (int attempt = 0; !file; attempt++) {
        snprintf(temporary, sizeof temporary, "%s.%ld-%d", target, (long)getpid(), attempt);
        file = fopen(temporary, "wbxe");
        if (!file && (errno != EEXIST || attempt == ATTEMPTS))
            return file_failure("write", path);
    }
    if (exists)
        (void)fchmod(fileno(file), old.st_mode & 0777);
    const bool is_written = fputs(text, file) >= 0 && fflush(file) == 0 && fsync(fileno(file)) == 0;
    if (fclose(file) == 0 && is_written && rename(temporary, target) == 0)
        return OLACONV_OK;
    const olaconv_status status = file_failure("write", path);
    (void)remove(temporary);
    return status;
}

olaconv_status olaconv_wisdom_save(const olaconv_wisdom *wisdom, const char *path) {
    if (!wisdom || !path)
        return FAIL(OLACONV_ERROR_INVALID, "%s is NULL", wisdom ? "path" : "wisdom");
    char *text = NULL;
    olaconv_status status = export_all(wisdom, &text);
    if (status == OLACONV_OK)
        status = replace_file(path, text);
    free(text);
    return status;
}
