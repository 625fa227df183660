#include "tests/support/trial.h"

#include "runtime/cuda/gpu.h"
#include "src/api/plan.h"
#include "src/problem/problem.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

Trial trial_of(const Solver *solver, olaconv_problem problem) {
    Trial trial = {.solver = solver, .problem = problem};
    if (solver->backend == OLACONV_BACKEND_CUDA)
        trial.problem.memory = OLACONV_MEMORY_DEVICE;
    snprintf(trial.name, sizeof trial.name, "%s", solver->name);
    return trial;
}

olaconv_options trial_options(const Trial *trial) {
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = (int32_t)trial->solver->backend;
    options.solver = trial->name;
    options.workspace_limit = trial->workspace_limit;
    options.device_memory_limit = trial->device_memory_limit;
    options.precision = trial->precision;
    options.non_finite = trial->non_finite;
    options.threads = trial->threads;
    options.progress = trial->progress;
    options.progress_context = trial->progress_context;
    options.instructions = (int32_t)setting("OLACONV_TEST_INSTRUCTIONS", 0);
    return options;
}

olaconv_weights trial_weights(const Trial *trial) {
    olaconv_weights weights = OLACONV_WEIGHTS_INIT;
    weights.values = buffer_data(&trial->weights);
    weights.bias = buffer_reals(&trial->bias) ? buffer_data(&trial->bias) : NULL;
    weights.scales = buffer_reals(&trial->scales) ? buffer_data(&trial->scales) : NULL;
    return weights;
}

const char *trial_text(const Trial *trial) {
    static char text[1800];
    snprintf(text, sizeof text,
             "  %s, seed %" PRIu64 ", precision %d, workspace_limit %" PRId64
             ", device_memory_limit %" PRId64 ", misalignment %" PRId64 "%s %s\n  %s",
             trial->name, trial->seed, (int)trial->precision, trial->workspace_limit,
             trial->device_memory_limit, trial->misalignment, trial->is_pinned ? ", pinned" : "",
             trial->note, problem_text(&trial->problem));
    return text;
}

/* A test's process serves one solver, so the device is looked up once. */
static const Device *device_of(const Trial *trial) {
    static Device devices[OLACONV_BACKEND_CUDA + 1];
    Device *device = &devices[trial->solver->backend];
    const olaconv_options options = trial_options(trial);
    if (device->facts.backend != trial->solver->backend)
        TRIAL_OK(trial, device_select(device, (olaconv_memory)trial->problem.memory, &options));
    return device;
}

typedef struct Listing {
    Variants *variants;
    olaconv_precision precision;
} Listing;

static void keep_variant(const Request *request, const Candidate *candidate) {
    const Listing *listing = request->context;
    Variants *variants = listing->variants;
    if (precision_permits(listing->precision, candidate->arithmetic) &&
        candidate->workspace_bytes <= request->workspace_limit &&
        variants->count < LENGTH_OF(variants->entry))
        variants->entry[variants->count++] = *candidate;
}

static int by_cost(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    const int order = (a->seconds > b->seconds) - (a->seconds < b->seconds);
    return order ? order : strcmp(a->variant, b->variant);
}

static bool same_family(const Candidate *a, const Candidate *b) {
    return strncmp(a->variant, b->variant, strcspn(a->variant, "-") + 1) == 0;
}

/* Deals the variants out in rounds: each round takes the cheapest that is left of every family. */
static void interleave_families(Variants *variants) {
    Candidate *entry = variants->entry;
    for (int dealt = 0; dealt < variants->count;) {
        const int round_start = dealt;
        for (int i = dealt; i < variants->count; i++) {
            int kin = round_start;
            while (kin < dealt && !same_family(&entry[kin], &entry[i]))
                kin++;
            if (kin < dealt)
                continue;
            const Candidate next = entry[i];
            memmove(&entry[dealt + 1], &entry[dealt], (size_t)(i - dealt) * sizeof next);
            entry[dealt++] = next;
        }
    }
}

void trial_list_variants_for(const Trial *trial, const olaconv_problem *solved,
                             Variants *variants) {
    const DeviceFacts *facts = &device_of(trial)->facts;
    Reduction reduction = reduce_problem(solved);
    reduction.geometry.is_filter_gradient = solves_filter_gradients(trial->solver);
    const int64_t limit =
        trial->workspace_limit ? larger(trial->workspace_limit, 0) : facts->memory_bytes / 4;
    Listing listing = {variants, trial->precision};
    const olaconv_options options = trial_options(trial);
    Planner planner = planner_begin(&options);
    Request request = planner_request(&planner, &reduction.geometry, facts, &options, limit);
    request.offer = keep_variant;
    request.context = &listing;
    variants->count = 0;
    if (ask_solver(trial->solver, request) != NULL)
        variants->count = 0;
    planner_end(&planner);
    qsort(variants->entry, (size_t)variants->count, sizeof variants->entry[0], by_cost);
    interleave_families(variants);
}

void trial_list_variants(const Trial *trial, Variants *variants) {
    olaconv_plan plan = {.device = *device_of(trial)};
    TRIAL_OK(trial, read_problem(&plan.problem, &trial->problem));
    if (plan_is_staged(&plan))
        plan.problem = cut_problem(&plan.problem, SATURATED, SATURATED).chunk;
    trial_list_variants_for(trial, &plan.problem, variants);
}

void trial_list_variants_with(const Trial *trial, const char *word, Variants *variants) {
    trial_list_variants(trial, variants);
    int kept = 0;
    for (int k = 0; k < variants->count; k++)
        if (strstr(variants->entry[k].variant, word))
            variants->entry[kept++] = variants->entry[k];
    TRIAL_ASSERT(trial, kept > 0, "none of %d variants has \"%s\"", variants->count, word);
    variants->count = kept;
}

void trial_force_variant(Trial *trial, const Candidate *variant) {
    snprintf(trial->name, sizeof trial->name, "%s%s%s", trial->solver->name,
             variant->variant[0] ? ":" : "", variant->variant);
    trial->variant_seconds = variant->seconds;
}

/* A variant that suits the problem very badly, such as a block of one sample, costs the time of
 * many others. The edge tests cover those at sizes that suit them. */
const Candidate *random_variant(const Variants *variants, Random *random) {
    const Candidate *variant;
    do
        variant = variant_at(variants, random_fraction(random));
    while (variant->seconds > 8 * variants->entry[0].seconds);
    return variant;
}

bool trial_pick_variant(Trial *trial, Random *random) {
    static Variants variants;
    trial_list_variants(trial, &variants);
    if (variants.count > 0)
        trial_force_variant(trial, random_variant(&variants, random));
    return variants.count > 0;
}

static void assert_forced_solver_runs(const Trial *trial) {
    olaconv_candidate chosen = OLACONV_CANDIDATE_INIT;
    TRIAL_OK(trial, olaconv_plan_candidate(trial->plan, 0, &chosen));
    const char *name = strchr(trial->name, ':') ? chosen.name : chosen.solver;
    TRIAL_ASSERT(trial, strcmp(name, trial->name) == 0, "the plan runs %s", chosen.name);
    TRIAL_ASSERT(trial, chosen.backend == (int32_t)trial->solver->backend,
                 "the plan runs on backend %d", chosen.backend);
    TRIAL_ASSERT(trial,
                 !trial->workspace_limit ||
                     (int64_t)chosen.workspace_size <= larger(trial->workspace_limit, 0),
                 "the workspace has %" PRIu64 " bytes", chosen.workspace_size);
}

static int device_for(const Trial *trial, const olaconv_tensor *tensor) {
    const bool is_on_device =
        trial->problem.memory == OLACONV_MEMORY_DEVICE && tensor_count(tensor) > 0;
    return is_on_device ? device_of(trial)->ordinal : NO_DEVICE;
}

Buffer trial_buffer(const Trial *trial, const olaconv_tensor *tensor, bool is_written) {
    /* Poison shows a stray read only if its value is used, and hides it from a sanitizer, so half
     * of the trials have none around their inputs. */
    Margins margins = is_written || trial->seed % 2 == 0 ? GUARD_ZONES : (Margins){0, 0};
    margins.before += trial->misalignment * element_bytes(tensor->dtype);
    return buffer_create(tensor, device_for(trial, tensor), margins);
}

/* Noise of this size meets every value of a quantised or an integer type. */
static double full_scale(olaconv_dtype dtype) {
    if (is_integer(dtype))
        return rounding_to(dtype, OLACONV_ROUNDING_NEAREST, OLACONV_F32).highest + 1;
    return dtype == OLACONV_E4M3 ? 448 : dtype == OLACONV_I4 ? 8 : 1;
}

void trial_fill_weights(Trial *trial, uint64_t seed) {
    const double range = full_scale(trial->problem.filter.dtype);
    Random random = {~seed};
    pattern_fill(&trial->weights, NOISE, range, seed);
    pattern_fill(&trial->bias, NOISE,
                 full_scale(trial->problem.input.dtype) * (trial->bias.is_int32 ? range : 1),
                 random_bits(&random));
    for (int64_t channel = 0; channel < buffer_reals(&trial->scales); channel++)
        buffer_set(&trial->scales, channel, (0.5 + random_fraction(&random)) / range);
}

void trial_create_sources(Trial *trial, size_t workspace_size) {
    const olaconv_problem *problem = &trial->problem;
    const olaconv_tensor bias = callers_bias_tensor(problem), scales = scales_tensor(problem);
    const olaconv_tensor values = values_tensor(problem);
    const olaconv_tensor workspace =
        olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, 1, divide_up((int64_t)workspace_size, 4)});
    trial->input = trial_buffer(trial, &problem->input, false);
    trial->weights = trial_buffer(trial, &values, false);
    trial->bias = trial_buffer(trial, &bias, false);
    trial->bias.is_int32 = has_quantised_input(problem);
    trial->scales = trial_buffer(trial, &scales, false);
    trial->workspace = buffer_create(&workspace, device_for(trial, &workspace), GUARD_ZONES);
    pattern_fill(&trial->input, NOISE, full_scale(problem->input.dtype), 2 * trial->seed);
    trial_fill_weights(trial, 2 * trial->seed + 1);
}

bool trial_open(Trial *trial) {
    if (setting("OLACONV_TEST_TRACE", 0))
        fprintf(stderr, "%s\n", trial_text(trial));
    const olaconv_options options = trial_options(trial);
    const olaconv_status status = olaconv_plan_create(&trial->plan, &trial->problem, &options);
    if (status == OLACONV_ERROR_UNSUPPORTED) {
        note_declined_problem();
        return false;
    }
    TRIAL_OK(trial, status);
    assert_forced_solver_runs(trial);

    trial_create_sources(trial, olaconv_plan_workspace_size(trial->plan));
    trial->output = trial_buffer(trial, &trial->problem.output, true);
    if (trial->is_pinned) {
        buffer_pin(&trial->input);
        buffer_pin(&trial->output);
    }
    return true;
}

void trial_close(Trial *trial) {
    olaconv_filter_destroy(trial->filter);
    olaconv_plan_destroy(trial->plan);
    trial->filter = NULL;
    trial->plan = NULL;
    buffer_destroy(&trial->input);
    buffer_destroy(&trial->weights);
    buffer_destroy(&trial->bias);
    buffer_destroy(&trial->scales);
    buffer_destroy(&trial->output);
    buffer_destroy(&trial->workspace);
}

void trial_upload(Trial *trial) {
    const olaconv_weights weights = trial_weights(trial);
    buffer_upload(&trial->weights);
    buffer_upload(&trial->bias);
    buffer_upload(&trial->scales);
    if (trial->filter)
        TRIAL_OK(trial, olaconv_filter_update(trial->filter, &weights, NULL));
    else
        TRIAL_OK(trial, olaconv_filter_create(&trial->filter, trial->plan, &weights, NULL));

    /* Each upload waits for the default stream, so the filter is then ready for any other. */
    buffer_poison(&trial->output);
    buffer_poison(&trial->workspace);
    buffer_upload(&trial->input);
    buffer_upload(&trial->output);
    buffer_upload(&trial->workspace);
}

olaconv_status trial_execute(const Trial *trial, struct CUstream_st *stream) {
    return olaconv_execute(trial->plan, trial->filter, buffer_data(&trial->input),
                           buffer_data(&trial->output), buffer_data(&trial->workspace),
                           olaconv_plan_workspace_size(trial->plan), stream);
}

void trial_download(Trial *trial) {
    if (trial->output.device != NO_DEVICE) /* a kernel's fault shows here, so name the trial */
        TRIAL_OK(trial, gpu_wait_for_all());
    buffer_download(&trial->output);
    buffer_download(&trial->workspace);
    const char *damage = !buffer_gaps_are_intact(&trial->output)      ? "around the output"
                         : !buffer_gaps_are_intact(&trial->workspace) ? "around the workspace"
                         : !buffer_is_unchanged(&trial->input)        ? "the input"
                         : !buffer_is_unchanged(&trial->weights)      ? "the weights"
                                                                      : NULL;
    TRIAL_ASSERT(trial, !damage, "the solver wrote %s", damage);
    note_checked_result();
}

void trial_run(Trial *trial) {
    trial_upload(trial);
    TRIAL_OK(trial, trial_execute(trial, NULL));
    trial_download(trial);
}

void trial_note_report(const Trial *trial, const olaconv_report *report) {
    note_checked_result();
    if (setting("OLACONV_TEST_TRACE", 0))
        fprintf(stderr, "  used %.3f of the element bound and %.3f of the L2 bound %.3g: %s %.*s\n",
                report->worst_error / report->worst_bound,
                report->relative_l2_error / report->relative_l2_bound, report->relative_l2_bound,
                trial->name, (int)strcspn(trial->note, "\n"), trial->note);
}

olaconv_report trial_verify(const Trial *trial) {
    const olaconv_options options = trial_options(trial);
    const olaconv_weights weights = trial_weights(trial);
    olaconv_report report = OLACONV_REPORT_INIT;
    TRIAL_OK(trial, olaconv_verify(&trial->problem, &options, buffer_data(&trial->input), &weights,
                                   buffer_data(&trial->output), &report));
    trial_note_report(trial, &report);
    return report;
}

bool trial_check(Trial *trial) {
    if (!trial_open(trial))
        return false;
    trial_run(trial);
    trial_verify(trial);
    trial_close(trial);
    return true;
}
