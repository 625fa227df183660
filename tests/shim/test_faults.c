/* A kernel that passes on the shim means something only if a broken one fails there. */
#include "tests/shim/planted.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Runs the kernel in a child process, which must stop with a report that holds `words`. */
static void expect_report(Fault fault, const char *words) {
    FILE *log = tmpfile();
    cr_assert_not_null(log);
    const pid_t child = fork();
    cr_assert_geq(child, 0);
    if (child == 0) {
        dup2(fileno(log), STDERR_FILENO);
        count_wrong_outputs(fault);
        _exit(0);
    }
    int status = 0;
    cr_assert_eq(waitpid(child, &status, 0), child);
    char report[4096] = {0};
    cr_assert_geq(pread(fileno(log), report, sizeof report - 1, 0), 0);
    cr_expect_neq(status, 0, "the kernel ran to its end");
    cr_expect_not_null(strstr(report, words), "no \"%s\" in the report: %s", words, report);
    (void)fclose(log);
}

Test(shim, passes_a_right_kernel_in_both_orders) {
    cr_expect_eq(count_wrong_outputs(NO_FAULT), 0);
    cr_expect_eq(count_wrong_outputs(NO_FAULT), 0);
}

Test(shim, turns_the_order_of_threads_round) {
    cr_expect_eq(first_thread_to_run(70), 0);
    cr_expect_eq(first_thread_to_run(70), 69);
}

Test(shim, stops_at_overruns) {
    expect_report(GLOBAL_OVERRUN, "heap-buffer-overflow");
    expect_report(SHARED_OVERRUN, "heap-buffer-overflow");
    expect_report(COPY_OVERRUN, "heap-buffer-overflow");
}

Test(shim, stops_at_misaligned_accesses) {
    expect_report(MISALIGNED_VECTOR, "misaligned address");
    expect_report(MISALIGNED_COPY, "is misaligned");
}

Test(shim, stops_where_threads_wait_for_others_in_vain) {
    expect_report(SPLIT_BARRIER, "never reaches the barrier");
    expect_report(SPLIT_SHUFFLE, "never reach a shuffle");
}

Test(shim, spoils_results_that_a_gpu_gets_right_by_luck) {
    cr_expect_gt(count_wrong_outputs(MISSING_BARRIER), 0);
    cr_expect_gt(count_wrong_outputs(MISSING_WAIT), 0);
    cr_expect_eq(count_wrong_outputs(UNWRITTEN_OUTPUT), 1);
    cr_expect_eq(count_wrong_outputs(NO_FAULT), 0, "a fault outlived its launch");
}

Test(shim, refuses_oversized_grids_and_blocks) {
    cr_expect_eq(launch_idle(65535, 1, 0, 0), cudaSuccess);
    cr_expect_eq(launch_idle(65536, 1, 0, 0), cudaErrorInvalidConfiguration);
    cr_expect_eq(launch_idle(0, 1, 0, 0), cudaErrorInvalidConfiguration);
    cr_expect_eq(launch_idle(1, 1024, 0, 0), cudaSuccess);
    cr_expect_eq(launch_idle(1, 1025, 0, 0), cudaErrorInvalidConfiguration);
    cr_expect_eq(cudaGetLastError(), cudaErrorInvalidConfiguration);
    cr_expect_eq(cudaGetLastError(), cudaSuccess);
}

Test(shim, refuses_shared_memory_beyond_the_allowance) {
    cr_expect_eq(launch_idle(1, 1, 48 << 10, 0), cudaSuccess);
    cr_expect_eq(launch_idle(1, 1, (48 << 10) + 1, 0), cudaErrorInvalidValue);
    cr_expect_eq(launch_idle(1, 1, 227 << 10, 227 << 10), cudaSuccess);
    cr_expect_eq(launch_idle(1, 1, 228 << 10, 228 << 10), cudaErrorInvalidValue);
}

static void *count_failed_launches(void *failures) {
    for (int launch = 0; launch < 200; launch++)
        *(int *)failures += count_wrong_outputs(NO_FAULT) != 0;
    return NULL;
}

Test(shim, serves_several_host_threads) {
    pthread_t threads[4];
    int failures[4] = {0};
    for (int i = 0; i < LENGTH_OF(threads); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, count_failed_launches, &failures[i]), 0);
    for (int i = 0; i < LENGTH_OF(threads); i++) {
        cr_assert_eq(pthread_join(threads[i], NULL), 0);
        cr_expect_eq(failures[i], 0);
    }
}
