/* How many threads the process may use: its affinity mask, its cgroup and its thread limit. */
#ifndef OLACONV_RUNTIME_THREADS_THREAD_COUNT_H
#define OLACONV_RUNTIME_THREADS_THREAD_COUNT_H

#include "runtime/error.h"

/* What a plan makes room for. It is olaconv_default_threads, except that it disregards a limit that
 * has been lowered, since the plan may outlast that. */
int planned_threads(const olaconv_options *options);

/* The processors' worth of time that a process may use, rounded up; 0 if there is no quota.
 * `membership` is a path like /proc/self/cgroup, and `mount` one like /sys/fs/cgroup. */
int cgroup_quota(const char *membership, const char *mount);

#endif
