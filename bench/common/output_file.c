#define _XOPEN_SOURCE 700 /* for realpath */

#include "bench/common/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char message[2 * PATH_MAX + 256];

static const char *cannot_write(const char *path) {
    snprintf(message, sizeof message, "cannot write %s: %s", path, strerror(errno));
    return message;
}

/* The file that an output's path leads to. */
typedef struct Destination {
    struct stat status;
    char path[PATH_MAX]; /* resolved, if it is a regular file */
    bool is_placeholder; /* find_destination created it, and its caller must remove it */
} Destination;

/* Creates an empty file where there is none. The system itself then follows any dangling link,
 * applies the umask, and gives the file an inode to compare. Sets errno if it fails. */
static bool find_destination(Destination *destination, const char *path) {
    *destination = (Destination){0};
    const bool exists = stat(path, &destination->status) == 0;
    const mode_t mode = destination->status.st_mode;
    if (exists && !S_ISREG(mode) && !S_ISDIR(mode))
        return access(path, W_OK) == 0; /* opening and closing a pipe would end its reader */

    const int descriptor = open(path, O_WRONLY | O_CREAT, 0666);
    if (descriptor < 0)
        return false;
    close(descriptor);
    if (!realpath(path, destination->path))
        return false;
    destination->is_placeholder = !exists;

    char folder[PATH_MAX]; /* where the partial file will be */
    memcpy(folder, destination->path, sizeof folder);
    return stat(path, &destination->status) == 0 && access(dirname(folder), W_OK) == 0;
}

static bool are_one_regular_file(const char *first_path, const char *second_path) {
    struct stat first, second;
    return stat(first_path, &first) == 0 && stat(second_path, &second) == 0 &&
           S_ISREG(first.st_mode) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static const char *find_clash(const FileUse *uses, int count) {
    for (const FileUse *output = uses; output < uses + count; output++) {
        if (!output->path || output->access == FILE_READ)
            continue;
        for (const FileUse *other = uses; other < uses + count; other++) {
            if (other == output || !other->path || !are_one_regular_file(output->path, other->path))
                continue;
            snprintf(message, sizeof message,
                     "%s (%s) is the same file as %s (%s), and would overwrite it; "
                     "choose another name",
                     output->role, output->path, other->role, other->path);
            return message;
        }
    }
    return NULL;
}

const char *check_file_uses(const FileUse *uses, int count) {
    Destination *destinations = calloc((size_t)count, sizeof *destinations);
    if (!destinations)
        return "out of memory";
    const char *failure = NULL;
    for (int index = 0; index < count && !failure; index++)
        if (uses[index].path && uses[index].access == FILE_WRITTEN &&
            !find_destination(&destinations[index], uses[index].path))
            failure = cannot_write(uses[index].path);
    if (!failure)
        failure = find_clash(uses, count);
    for (int index = 0; index < count; index++)
        if (destinations[index].is_placeholder)
            unlink(destinations[index].path);
    free(destinations);
    return failure;
}

const char *output_file_open(OutputFile *output, const char *path) {
    *output = (OutputFile){0};
    Destination destination;
    const char *failure = find_destination(&destination, path) ? NULL : cannot_write(path);
    if (destination.is_placeholder)
        unlink(destination.path);
    if (failure)
        return failure;

    if (S_ISREG(destination.status.st_mode)) {
        memcpy(output->path, destination.path, sizeof output->path);
        snprintf(output->partial, sizeof output->partial, "%s.partial-XXXXXX", destination.path);
        const int descriptor = mkstemp(output->partial);
        if (descriptor < 0)
            return cannot_write(path);
        fchmod(descriptor, destination.status.st_mode & 0777); /* not every file system has modes */
        output->stream = fdopen(descriptor, "w");
    } else {
        snprintf(output->path, sizeof output->path, "%s", path);
        output->stream = fopen(path, "w");
    }
    return output->stream ? NULL : cannot_write(path);
}

const char *output_file_commit(OutputFile *output) {
    const bool has_partial = output->partial[0] != '\0', lost_a_write = ferror(output->stream);
    const char *failure = NULL;
    errno = EIO; /* an earlier write's own cause is gone by now */
    if (fclose(output->stream) != 0 || lost_a_write ||
        (has_partial && rename(output->partial, output->path) != 0))
        failure = cannot_write(output->path);
    if (failure && has_partial)
        unlink(output->partial);
    output->stream = NULL;
    return failure;
}

void output_file_discard(OutputFile *output) {
    fclose(output->stream);
    output->stream = NULL;
    if (output->partial[0])
        unlink(output->partial);
}
