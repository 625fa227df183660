/* A solver that is made of children, as one that is added later would be, on both backends. */
#include "runtime/error.h"
#include "src/api/plan.h"
#include "src/problem/problem.h"
#include "tests/support/trial.h"

/* Gives the first batch item to one child and the rest to another. It asks for a workspace of
 * its own, only to show that no child touches that. */
enum { OWN_BYTES = 1000 };

static const char *propose_split(const Request *request) {
    Candidate candidate = {.variant = "first", .workspace_bytes = OWN_BYTES};
    for (int part = 0; part < 2; part++) {
        Geometry items = *request->geometry;
        items.batch = part == 0 ? 1 : items.batch - 1;
        Node *child = request->plan_child(
            request, &(Subproblem){&items, request->workspace_limit - 1024, NULL});
        if (!child)
            return "a part has no solver";
        add_child(&candidate, child, 1);
    }
    request->offer(request, &candidate);
    return NULL;
}

static olaconv_status run_split(const Job *job) {
    const Geometry *geometry = job->geometry;
    TRY(run_child(job, 0, job->input, job->output));
    return run_child(job, 1,
                     (const char *)job->input +
                         geometry->input_batch_stride * element_bytes(geometry->input_dtype),
                     (char *)job->output +
                         geometry->output_batch_stride * element_bytes(geometry->output_dtype));
}

static void keep_first(const Request *request, const Candidate *candidate) {
    Ranked *entry = request->context;
    if (entry->outermost)
        return;
    entry->outermost = request->solvers[0];
    entry->candidate = *candidate;
    cr_assert(keep_children(request->planner, &entry->candidate));
}

/* The split is not in the list of solvers, so its tree takes the place of a plan's own. */
static void replan_with(Trial *trial, const Solver *split) {
    olaconv_plan *plan = trial->plan;
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.non_finite = OLACONV_NON_FINITE_MAY_SPREAD; /* so that nothing wraps the split */
    Ranked *entry = &plan->ranking.entries[0];
    Planner planner = planner_begin(&options);
    Request request = planner_request(&planner, &plan->reduction.geometry, &plan->device.facts,
                                      &options, plan->ranking.workspace_limit);
    request.offer = keep_first;
    request.context = entry;
    entry->outermost = NULL;
    cr_assert(ask_solver(split, request) == NULL && entry->outermost == split);
    tree_destroy(plan->tree);
    ASSERT_OK(tree_create(&plan->tree, &plan->ranking, 0, &plan->reduction.geometry));
    planner_end(&planner);
}

static void check_sums_and_text(const olaconv_plan *plan, olaconv_algorithm algorithm) {
    const Candidate *parent = &plan->tree->candidate;
    const Candidate *first = &parent->children.node[0]->candidate,
                    *second = &parent->children.node[1]->candidate;
    cr_expect_eq(parent->seconds, first->seconds + second->seconds);
    cr_expect_eq(parent->workspace_bytes,
                 1024 + larger(first->workspace_bytes, second->workspace_bytes));
    cr_expect_eq(parent->filter_bytes,
                 round_up(first->filter_bytes, BUFFER_ALIGNMENT) + second->filter_bytes);

    char text[4096];
    olaconv_plan_describe(plan, text, sizeof text);
    cr_expect(strstr(text, "\n  split, f16 3x1x90x100 to f16: ") &&
                  strstr(text, ", f16 2x1x90x100 to "),
              "%s", text);
    bool has_fft = false;
    const Node *last = parent->children.node[1];
    for (const Node *node = plan->tree + 1; node <= last + last->candidate.children.count; node++)
        has_fft |= node->solver->algorithm == OLACONV_ALGORITHM_FFT;
    cr_expect_eq(has_fft, algorithm == OLACONV_ALGORITHM_FFT, "%s", text);
}

static void check_split(const char *generic, olaconv_algorithm algorithm) {
    const Shape shape = {.size = {90, 100},
                         .taps = {31, 31},
                         .batch = 3,
                         .dtype = OLACONV_F16,
                         .layer = {.has_bias = true, IN_PAIRS(AVERAGE)}};
    Trial trial = trial_of(solver_named(generic), problem_of(shape));
    const Solver split = {.name = "split",
                          .backend = trial.solver->backend,
                          .algorithm = algorithm,
                          .takes = takes_everything,
                          .propose = propose_split,
                          .prepare_filter = prepare_children,
                          .run = run_split};
    cr_assert(trial_open(&trial));
    replan_with(&trial, &split);
    check_sums_and_text(trial.plan, algorithm);

    olaconv_plan *plan = trial.plan;
    const int64_t bytes = plan->tree->candidate.workspace_bytes;
    const olaconv_tensor tensor =
        olaconv_packed(OLACONV_F32, 3, (int64_t[]){1, 1, divide_up(bytes, 4)});
    buffer_destroy(&trial.workspace);
    trial.workspace = buffer_create(&tensor, plan->device.ordinal, GUARD_ZONES);
    plan->ranking.entries[0].candidate.workspace_bytes = bytes;
    void *own_workspace = plan->host ? plan->host->workspace : NULL;
    if (plan->host)
        plan->host->workspace = buffer_data(&trial.workspace);
    trial_run(&trial);
    if (plan->host)
        plan->host->workspace = own_workspace;
    for (int64_t real = 0; real < OWN_BYTES / 4; real++)
        cr_assert(isnan(buffer_get(&trial.workspace, real)), "a child used its parent's workspace");

    const olaconv_weights weights = trial_weights(&trial);
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.backend = (int32_t)split.backend;
    options.algorithm = (int32_t)algorithm;
    ASSERT_OK(olaconv_verify(&trial.problem, &options, buffer_data(&trial.input), &weights,
                             buffer_data(&trial.output), NULL));
    trial_close(&trial);
}

Test(cpu_children, are_priced_built_run_and_described) {
    check_split("cpu-generic", OLACONV_ALGORITHM_DIRECT);
    check_split("cpu-generic", OLACONV_ALGORITHM_FFT);
}

Test(cuda_children, are_priced_built_run_and_described) {
    need_backend(OLACONV_BACKEND_CUDA);
    check_split("cuda-generic", OLACONV_ALGORITHM_DIRECT);
    check_split("cuda-generic", OLACONV_ALGORITHM_FFT);
}

static const char *propose_itself(const Request *request) {
    Node *child = request->plan_child(
        request, &(Subproblem){request->geometry, request->workspace_limit, request->solvers[0]});
    return child ? "it found a child" : "it found none";
}

Test(cpu_children, a_solver_that_asks_for_itself_comes_to_an_end) {
    static const Solver endless = {.name = "endless", .propose = propose_itself};
    const olaconv_options options = OLACONV_OPTIONS_INIT;
    const olaconv_problem given = problem_of((Shape){.size = {9}, .taps = {3}});
    olaconv_problem problem;
    ASSERT_OK(read_problem(&problem, &given));
    const Reduction reduction = reduce_problem(&problem);
    Planner planner = planner_begin(&options);
    const DeviceFacts facts = {.backend = OLACONV_BACKEND_CPU};
    cr_expect_str_eq(
        ask_solver(&endless, planner_request(&planner, &reduction.geometry, &facts, &options, 0)),
        "it found none");
    planner_end(&planner);
}

Test(cpu_children, of_the_wrappers_are_described) {
    olaconv_problem problem =
        problem_of((Shape){.size = {64, 80}, .taps = {9, 9}, .batch = 4, .dtype = OLACONV_F16});
    olaconv_options options = OLACONV_OPTIONS_INIT;
    options.solver = "cpu-overlap-save";
    options.non_finite = OLACONV_NON_FINITE_CONTAIN;
    options.workspace_limit = 200000;
    olaconv_plan *plan;
    char text[4096];
    ASSERT_OK(olaconv_plan_create(&plan, &problem, &options));
    olaconv_plan_describe(plan, text, sizeof text);
    static const char *const lines[] = {
        "\n  convert, f16 4x1x64x80 to f16: ", "\n    guard, f32 2x1x64x80 to f32: ",
        " ms, 2 times\n      cpu-overlap-save:", "\n    cpu-pointwise, f32 2x1x64x80 to f16: ",
        "\n    cpu-pointwise, f16 2x1x64x80 to f32: "};
    for (int i = 0; i < LENGTH_OF(lines); i++)
        cr_expect(strstr(text, lines[i]), "%s lacks %s", text, lines[i]);
    olaconv_plan_destroy(plan);
}
