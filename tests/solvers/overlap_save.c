/* What the planner would give the CPU's FFT solver only for problems too large to verify, or on a
 * machine with many cores: each way to share a scheme among threads, and each length of line. */
#include "fft/cpu/overlap_save/scheme.h"
#include "src/api/plan.h"
#include "tests/support/trial.h"

#include <stdlib.h>

enum { THREADS = 3 };

static const Shape shapes[] = {
    {.size = {70, 150}, .taps = {9, 12}, .boundary = OLACONV_BOUNDARY_MIRROR},
    {.size = {9001}, .taps = {70}, .groups = 2, .dtype = OLACONV_C64},
    {.size = {11, 19, 37}, .taps = {3, 4, 5}, .dtype = OLACONV_F64, .mode = OLACONV_FULL},
    {.size = {21, 40},
     .taps = {5, 4},
     .step = {2, 1},
     .dilation = {1, 3},
     .batch = 3,
     .outputs = 3},
    {.size = {9, 20},
     .taps = {3, 3},
     .inputs = 67,
     .outputs = 5,
     .batch = 5,
     .channels_last = true},
};

static const Solver *overlap_save(void) {
    return solver_named("cpu-overlap-save");
}

/* Runs the trial's solver by hand, on another scheme with the same blocks. */
static void expect_same_bits(const Trial *trial, const Scheme *scheme, Workers *workers) {
    const olaconv_plan *plan = trial->plan;
    const Geometry *geometry = &plan->reduction.geometry;
    Candidate candidate = plan_choice(plan)->candidate;
    memcpy(candidate.parameters, scheme, sizeof *scheme);
    const size_t workspace_bytes = (size_t)scheme_workspace_bytes(scheme, candidate.instructions);
    void *workspace = malloc(workspace_bytes);
    void *filter =
        aligned_alloc(BUFFER_ALIGNMENT, (size_t)round_up(candidate.filter_bytes, BUFFER_ALIGNMENT));
    cr_assert(workspace && filter);
    memset(workspace, 0xFF, workspace_bytes);
    Buffer output = buffer_create(&trial->problem.output, NO_DEVICE, GUARD_ZONES);
    buffer_upload(&output);

    void *state;
    ASSERT_OK(trial->solver->create_filter(geometry, &candidate, NULL, &state));
    ASSERT_OK(trial->solver->prepare_filter(&(FilterJob){.geometry = geometry,
                                                         .candidate = &candidate,
                                                         .state = state,
                                                         .view = &plan->reduction.filter,
                                                         .values = buffer_data(&trial->weights),
                                                         .prepared = filter,
                                                         .workers = workers}));
    ASSERT_OK(trial->solver->run(&(Job){.geometry = geometry,
                                        .candidate = &candidate,
                                        .state = plan->tree->state,
                                        .filter = filter,
                                        .input = buffer_data(&trial->input),
                                        .output = buffer_data(&output),
                                        .workspace = workspace,
                                        .workers = workers}));
    TRIAL_ASSERT(trial, memcmp(output.memory, trial->output.image, (size_t)output.bytes) == 0,
                 "sharing loop %d, %d tiles at once, gave other bits", (int)scheme->sharing,
                 scheme->tiles_at_once);
    trial->solver->destroy(state);
    buffer_destroy(&output);
    free(filter);
    free(workspace);
}

static void check_each_sharing(const Trial *trial, Workers *workers) {
    const Candidate *candidate = &plan_choice(trial->plan)->candidate;
    Scheme scheme;
    memcpy(&scheme, candidate->parameters, sizeof scheme);
    scheme.threads = THREADS;
    for (int is_wide = 0; is_wide <= scheme.keeps_spectra; is_wide++) {
        scheme.tiles_at_once = is_wide ? WIDE_TILES(vector_bytes(candidate->instructions)) : 1;
        scheme.outputs_at_once = is_wide ? WIDE_OUTPUTS : 1;
        for (int sharing = SHARE_ROUNDS; sharing <= SHARE_PASSES; sharing++) {
            scheme.sharing = (Sharing)sharing;
            scheme.fetches_tiles = sharing == SHARE_ROUNDS;
            expect_same_bits(trial, &scheme, workers);
        }
    }
}

Test(cpu_overlap_save, gives_the_same_bits_however_it_is_shared) {
    Workers workers = workers_begin((WorkSettings){.threads = THREADS});
    Random random = {(uint64_t)setting("OLACONV_TEST_SEED", 1)};
    for (int i = 0; i < LENGTH_OF(shapes) * (IS_BRIEF ? 1 : 4); i++) {
        Trial trial = trial_of(overlap_save(), problem_of(shapes[i % LENGTH_OF(shapes)]));
        trial.non_finite = OLACONV_NON_FINITE_MAY_SPREAD;
        trial.threads = 1;
        do
            cr_assert(trial_pick_variant(&trial, &random));
        while (strchr(trial.name, '+')); /* a wrapper's candidate holds no scheme */
        cr_assert(trial_open(&trial));
        trial_run(&trial);
        trial_verify(&trial);
        check_each_sharing(&trial, &workers);
        trial_close(&trial);
    }
}

/* The largest block of all that are offered, which is about the whole problem. */
static void check_largest_block(Shape shape) {
    static Variants variants;
    Trial trial = trial_of(overlap_save(), problem_of(shape));
    trial_list_variants(&trial, &variants);
    cr_assert(variants.count > 0);
    const Candidate *largest = variants.entry;
    for (int i = 1; i < variants.count; i++)
        if (variants.entry[i].filter_bytes > largest->filter_bytes)
            largest = &variants.entry[i];
    trial_force_variant(&trial, largest);
    cr_assert(trial_check(&trial));
}

/* These meet every radix, lines longer than the first cache, and planes of several patches. The
 * filter's zeros may wrap round in a size that the input just fills, and not in one more. */
Test(cpu_overlap_save, takes_inputs_around_every_length_of_line) {
    static const int64_t lengths[] = {9, 10, 12, 15, 18, 30, 48, 80, 120, 144, 384, 640, 1152};
    for (int i = 0; i < LENGTH_OF(lengths); i++) {
        for (int64_t beyond = IS_BRIEF ? 1 : -1; beyond <= 1; beyond++) {
            const int64_t taps = lengths[i] / 8 + 2, size = lengths[i] - taps / 2 + beyond;
            const olaconv_dtype dtype = (i + beyond) % 2 ? OLACONV_C64 : OLACONV_C128;
            check_largest_block((Shape){.size = {size, 5}, .taps = {taps, 2}, .dtype = dtype});
            check_largest_block((Shape){.size = {size + lengths[i], 5}, .taps = {taps, 2}});
            check_largest_block((Shape){.size = {5, size}, .taps = {2, taps}});
        }
    }
    if (!IS_BRIEF) {
        check_largest_block((Shape){.size = {700, 330}, .taps = {60, 31}});
        check_largest_block((Shape){.size = {300007}, .taps = {12001}});
    }
}
