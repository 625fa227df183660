/* The process's one pool of threads, and the limits on it. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "runtime/threads/thread_count.h"
#include "runtime/threads/workers.h"
#include "tests/support/trial.h"

#include <dirent.h>
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { PATIENCE_MILLISECONDS = 20000 };

static void sleep_a_millisecond(void) {
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static int running_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        cr_skip_test("there is no /proc to count threads in");
    int count = 0;
    for (const struct dirent *entry = readdir(tasks); entry; entry = readdir(tasks))
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

Test(cpu_pool, plans_share_threads_that_end_when_idle) {
    enum { PLANS = 6, THREADS = 3 };
    const int before = running_threads();
    Trial trials[PLANS];
    for (int i = 0; i < PLANS; i++) {
        const Shape shape = {.size = {70001 + i}, .taps = {21}, .dtype = OLACONV_C128};
        trials[i] = trial_of(solver_named("cpu-tiled"), problem_of(shape));
        trials[i].threads = THREADS;
        cr_assert(trial_open(&trials[i]));
        trial_upload(&trials[i]);
        TRIAL_OK(&trials[i], trial_execute(&trials[i], NULL));
        const int helpers = running_threads() - before;
        cr_expect(helpers > 0 && helpers < THREADS, "%d helpers after plan %d", helpers, i);
    }
    for (int wait = 0; wait < PATIENCE_MILLISECONDS && running_threads() > before; wait++)
        sleep_a_millisecond();
    cr_expect_eq(running_threads(), before, "idle helpers stayed");
    for (int i = 0; i < PLANS; i++) {
        trial_run(&trials[i]);
        trial_verify(&trials[i]);
        trial_close(&trials[i]);
    }
}

/* What the helper of a loop of two tasks finds. */
typedef struct Witness {
    Workers *workers;
    atomic_bool has_come;
    cpu_set_t affinity;
    int rounding;
    float tiny_product;
} Witness;

/* The caller's task waits for the helper's, so that one thread cannot take both. */
static void witness_task(const void *context, int64_t index, int thread) {
    (void)index;
    Witness *witness = (Witness *)context;
    for (int wait = 0; thread == 0 && !witness->has_come && wait < PATIENCE_MILLISECONDS; wait++) {
        (void)workers_poll(witness->workers, 0);
        sleep_a_millisecond();
    }
    if (thread == 0)
        return;
    const volatile float tiny = FLT_MIN;
    sched_getaffinity(0, sizeof witness->affinity, &witness->affinity);
    witness->rounding = fegetround();
    witness->tiny_product = tiny / 4;
    witness->has_come = true;
}

static void call_a_witness(Witness *witness) {
    Workers workers = workers_begin((WorkSettings){.threads = 2});
    *witness = (Witness){.workers = &workers};
    workers_run(&workers, 2, 2, witness_task, witness);
    witness->workers = NULL;
    cr_assert(witness->has_come, "no helper came");
}

Test(cpu_pool, helpers_take_each_callers_floating_point_modes) {
    Witness witness;
    for (int round = 0; round < 4; round++) {
        const int rounding = round % 2 ? FE_UPWARD : FE_TONEAREST;
        cr_assert(fesetround(rounding) == 0);
        bool flushes = false;
#ifdef __x86_64__
        flushes = round % 2;
        _MM_SET_FLUSH_ZERO_MODE(flushes ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF);
#endif
        call_a_witness(&witness);
        cr_expect_eq(witness.rounding, rounding);
        cr_expect_eq(witness.tiny_product == 0, flushes);
    }
}

Test(cpu_pool, the_affinity_mask_is_obeyed) {
    cpu_set_t all, one;
    cr_assert(sched_getaffinity(0, sizeof all, &all) == 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    Witness witness;
    for (int round = 0; round < 3; round++) {
        const cpu_set_t *mask = round % 2 ? &one : &all;
        cr_assert(sched_setaffinity(0, sizeof *mask, mask) == 0);
        cr_expect_leq(olaconv_default_threads(), CPU_COUNT(mask));
        call_a_witness(&witness);
        cr_expect(CPU_EQUAL(&witness.affinity, mask));
    }
}

static void count_task(const void *context, int64_t index, int thread) {
    _Atomic int *counts = (_Atomic int *)context;
    counts[index] += thread < 3 ? 1 : 100;
}

static void *run_many_loops(void *faults) {
    for (int round = 0; round < 2000; round++) {
        _Atomic int counts[7] = {0};
        Workers workers = workers_begin((WorkSettings){.threads = 4});
        workers_run(&workers, 3, LENGTH_OF(counts), count_task, (const void *)counts);
        for (int i = 0; i < LENGTH_OF(counts); i++)
            *(int *)faults += counts[i] != 1;
    }
    return NULL;
}

Test(cpu_pool, callers_that_compete_each_get_every_task_once) {
    pthread_t callers[3];
    int faults[LENGTH_OF(callers)] = {0};
    for (int i = 0; i < LENGTH_OF(callers); i++)
        cr_assert(pthread_create(&callers[i], NULL, run_many_loops, &faults[i]) == 0);
    for (int i = 0; i < LENGTH_OF(callers); i++) {
        cr_assert(pthread_join(callers[i], NULL) == 0);
        cr_expect_eq(faults[i], 0);
    }
}

Test(cpu_pool, omp_num_threads_holds_until_a_limit_is_set) {
    cpu_set_t all;
    cr_assert(sched_getaffinity(0, sizeof all, &all) == 0);
    const int quota = cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    cr_assert(setenv("OMP_NUM_THREADS", "1,4", true) == 0);
    cr_expect_eq(olaconv_default_threads(), 1);
    ASSERT_OK(olaconv_set_thread_limit(2));
    cr_expect_eq(olaconv_default_threads(), smaller(CPU_COUNT(&all), quota == 1 ? 1 : 2));
    ASSERT_OK(olaconv_set_thread_limit(0));
    cr_expect_eq(olaconv_default_threads(), 1);
    EXPECT_REFUSAL(olaconv_set_thread_limit(-1), OLACONV_ERROR_INVALID, "threads is -1");
}

Test(cpu_pool, a_limit_reaches_plans_made_before_it_and_leaves_those_made_under_it) {
    if (olaconv_default_threads() < 2)
        cr_skip_test("this needs two processors");
    const Shape shape = {.size = {70001}, .taps = {21}, .dtype = OLACONV_C128};
    Trial early = trial_of(solver_named("cpu-tiled"), problem_of(shape)), late = early;
    const int before = running_threads();
    cr_assert(trial_open(&early));
    ASSERT_OK(olaconv_set_thread_limit(1));
    cr_assert(trial_open(&late));
    trial_run(&early);
    trial_verify(&early);
    cr_expect_eq(running_threads(), before);
    ASSERT_OK(olaconv_set_thread_limit(0));
    trial_upload(&late);
    TRIAL_OK(&late, trial_execute(&late, NULL));
    cr_expect_gt(running_threads(), before);
    trial_close(&early);
    trial_close(&late);
}

/* A file, or a folder if it has no text. */
typedef struct Entry {
    const char *path, *text;
} Entry;

static int quota_among(const Entry *entries, int count) {
    char root[] = "/tmp/olaconv-cgroup-XXXXXX", path[128];
    cr_assert(mkdtemp(root));
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof path, "%s/%s", root, entries[i].path);
        FILE *file = entries[i].text ? fopen(path, "w") : NULL;
        cr_assert(file ? fputs(entries[i].text, file) >= 0 && fclose(file) == 0
                       : mkdir(path, 0700) == 0);
    }
    snprintf(path, sizeof path, "%s/membership", root);
    const int quota = cgroup_quota(path, root);
    for (int i = count - 1; i >= 0; i--) {
        snprintf(path, sizeof path, "%s/%s", root, entries[i].path);
        cr_assert(remove(path) == 0);
    }
    cr_assert(rmdir(root) == 0);
    return quota;
}

Test(cpu_pool, the_cgroups_quota_is_read) {
    const Entry nested[] = {{"membership", "0::/pod/job\n"},
                            {"pod", NULL},
                            {"pod/job", NULL},
                            {"pod/job/cpu.max", "max 100000\n"},
                            {"pod/cpu.max", "250000 100000\n"}};
    cr_expect_eq(quota_among(nested, LENGTH_OF(nested)), 3);
    cr_expect_eq(quota_among(nested, LENGTH_OF(nested) - 1), 0);

    const Entry container[] = {{"membership", "0::/\n"}, {"cpu.max", "50000 100000\n"}};
    cr_expect_eq(quota_among(container, LENGTH_OF(container)), 1);

    Entry old[] = {{"membership", "5:memory:/docker/1\n4:cpu,cpuacct:/docker/1\n"},
                   {"cpu,cpuacct", NULL},
                   {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                   {"cpu,cpuacct/cpu.cfs_quota_us", "400000\n"}};
    cr_expect_eq(quota_among(old, LENGTH_OF(old)), 4);
    old[3].text = "-1\n";
    cr_expect_eq(quota_among(old, LENGTH_OF(old)), 0);
    cr_expect_eq(quota_among(NULL, 0), 0);
}
