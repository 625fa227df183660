#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "runtime/threads/thread_count.h"

#include "runtime/error.h"
#include "runtime/threads/pool.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The numbers on a file's first line. Those that it lacks, or that are "max", are 0. */
typedef struct Numbers {
    int64_t first, second;
} Numbers;

static Numbers numbers_in(const char *folder, const char *name) {
    char path[PATH_MAX + 32], line[64] = "", *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    const bool has_line = file && fgets(line, sizeof line, file);
    if (file)
        (void)fclose(file);
    const int64_t first = strtoll(line, &rest, 10);
    return has_line ? (Numbers){first, strtoll(rest, NULL, 10)} : (Numbers){0, 0};
}

/* Version 2 has the quota and its period in one file, and version 1 in two. */
static int64_t quota_in(const char *folder) {
    Numbers quota = numbers_in(folder, "cpu.max");
    if (quota.first == 0)
        quota = (Numbers){numbers_in(folder, "cpu.cfs_quota_us").first,
                          numbers_in(folder, "cpu.cfs_period_us").first};
    return quota.first > 0 && quota.second > 0 ? divide_up(quota.first, quota.second) : INT_MAX;
}

/* Every ancestor's quota counts. In a container the mount may begin at the process's own group, so
 * that only the last folder exists. */
static int64_t least_quota(const char *mount, const char *controllers, const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, group);
    int64_t least = INT_MAX;
    for (char *end = folder + strlen(folder); end && end > folder + strlen(mount);
         end = strrchr(folder, '/')) {
        *end = '\0';
        least = smaller(least, quota_in(folder));
    }
    return least;
}

/* Each line is "number:controllers:group", and version 2 names no controllers. */
int cgroup_quota(const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return 0;
    int64_t least = INT_MAX;
    for (char line[PATH_MAX / 2]; fgets(line, sizeof line, file);) {
        char *group = line;
        (void)strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (group && (!*controllers || strstr(controllers, "cpu")))
            least = smaller(least, least_quota(mount, controllers, strsep(&group, "\n")));
    }
    (void)fclose(file);
    return least < INT_MAX ? (int)least : 0;
}

/* The first two are read once, as OpenMP reads its variables. */
static int quota, environment_limit;
static _Atomic int program_limit;

static int as_limit(int64_t count) {
    return count > 0 ? (int)smaller(count, MAX_THREADS) : MAX_THREADS;
}

static void read_limits(void) {
    const char *setting = getenv("OMP_NUM_THREADS"); /* a list's first is the outermost level's */
    environment_limit = as_limit(setting ? strtoll(setting, NULL, 10) : 0);
    quota = as_limit(cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}

static int usable_processors(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_limits);
    cpu_set_t allowed;
    const int64_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                              ? CPU_COUNT(&allowed)
                              : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)smaller(larger(count, 1), quota);
}

int olaconv_default_threads(void) {
    const int processors = usable_processors(), limit = program_limit;
    return (int)smaller(processors, limit ? limit : environment_limit);
}

int planned_threads(const olaconv_options *options) {
    if (options->threads)
        return options->threads;
    const int processors = usable_processors();
    return (int)smaller(processors, larger(program_limit, environment_limit));
}

olaconv_status olaconv_set_thread_limit(int threads) {
    if (threads < 0)
        return FAIL(OLACONV_ERROR_INVALID, "threads is %d; it must be positive, or 0", threads);
    program_limit = threads;
    return OLACONV_OK;
}
