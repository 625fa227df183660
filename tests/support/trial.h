/* One problem on one forced solver, with guarded memory. Any failure ends the test, and prints the
 * seed, the variant and the whole problem. */
#ifndef OLACONV_TESTS_TRIAL_H
#define OLACONV_TESTS_TRIAL_H

#include "olaconv/verify.h"
#include "tests/support/harness.h"
#include "tests/support/pattern.h"
#include "tests/support/random.h"
#include "tests/support/shape.h"

typedef struct Trial {
    /* These may be changed until trial_open. */
    const Solver *solver;
    olaconv_problem problem;
    char name[80];          /* for options.solver */
    double variant_seconds; /* the estimate for a variant that is forced */
    int64_t workspace_limit, device_memory_limit;
    olaconv_precision precision;
    olaconv_non_finite non_finite;
    int threads;
    bool is_pinned; /* an input and an output in host memory */
    olaconv_progress progress;
    void *progress_context;
    uint64_t seed;
    int64_t misalignment; /* elements by which each tensor misses its allocation's alignment */
    char note[400];       /* whatever else a failure should print */

    olaconv_plan *plan;
    olaconv_filter *filter;
    Buffer input, weights, bias, scales, output, workspace; /* any that is unused is empty */
} Trial;

/* The memory is the solver's own: device memory for a CUDA solver. */
Trial trial_of(const Solver *solver, olaconv_problem problem);

olaconv_options trial_options(const Trial *trial);
olaconv_weights trial_weights(const Trial *trial);

/* Valid until the next call. */
const char *trial_text(const Trial *trial);

#define TRIAL_OK(trial, call)                                                                      \
    do {                                                                                           \
        if ((call) != OLACONV_OK)                                                                  \
            cr_assert_fail("%s: %s\n%s", #call, olaconv_last_error(), trial_text(trial));          \
    } while (0)

#define TRIAL_ASSERT(trial, condition, format, ...)                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            cr_assert_fail(format "\n%s", __VA_ARGS__, trial_text(trial));                         \
    } while (0)

/* All that the solver offers within the workspace limit and the precision. Names that agree up to
 * their first '-' are a family, such as the tiles of one kernel. The cheapest of each family come
 * first, then the second cheapest, and so on, so that any sample meets every family. */
typedef struct Variants {
    Candidate entry[2048];
    int count;
} Variants;

/* True if src/compose/convert.c wraps it. A listed variant's children are gone, but for their
 * offsets. */
static inline bool has_passes(const Candidate *variant) {
    return strchr(variant->variant, '+') != NULL;
}

/* For a fraction from 0 up to 1. Squaring it favours the variants that the planner would run. */
static inline const Candidate *variant_at(const Variants *variants, double fraction) {
    return &variants->entry[(int)(fraction * fraction * variants->count)];
}

const Candidate *random_variant(const Variants *variants, Random *random);

void trial_list_variants(const Trial *trial, Variants *variants);
/* For a problem that has been read, and that the solver is to have in place of the trial's. */
void trial_list_variants_for(const Trial *trial, const olaconv_problem *solved, Variants *variants);
/* Lists only those with this word in their names, and asserts that there is one. */
void trial_list_variants_with(const Trial *trial, const char *word, Variants *variants);
void trial_force_variant(Trial *trial, const Candidate *variant);

/* Forces one of them. False if there is none. */
bool trial_pick_variant(Trial *trial, Random *random);

/* Plans, asserts that the forced solver will run, and fills the input and weights with noise.
 * False, with nothing to close, if the solver declines. */
bool trial_open(Trial *trial);
void trial_close(Trial *trial);

/* Parts of trial_open, for trials with a plan of another kind. The second makes every buffer but
 * the output. */
Buffer trial_buffer(const Trial *trial, const olaconv_tensor *tensor, bool is_written);
void trial_create_sources(Trial *trial, size_t workspace_size);

/* Fills the weights, bias and scales with the noise of another seed. */
void trial_fill_weights(Trial *trial, uint64_t seed);

/* The three steps of trial_run, for tests that execute in their own way. */
void trial_upload(Trial *trial);
olaconv_status trial_execute(const Trial *trial, struct CUstream_st *stream);
void trial_download(Trial *trial);

/* Sends the input and weights, executes onto a poisoned output and workspace, fetches the output,
 * and asserts that nothing else was written. */
void trial_run(Trial *trial);

olaconv_report trial_verify(const Trial *trial);
void trial_note_report(const Trial *trial, const olaconv_report *report);

/* Opens, runs, verifies and closes. False if the solver declines. */
bool trial_check(Trial *trial);

#endif
