#include "src/compose/wrapper.h"

#include "internal/variant_name.h"
#include "runtime/error.h"
#include "runtime/threads/workers.h"

const char *propose_if_taken(const Request *request) {
    const Solver *solver = request->solvers[0];
    if (features_of(request->geometry) & ~solver->features) {
        /* A direct solver needs the repair only for skipped terms, which are then a feature. */
        const bool is_needless =
            request->solvers[1] && wrapped_solver(request)->algorithm == OLACONV_ALGORITHM_DIRECT;
        return is_needless ? propose_unwrapped(request)
                           : "it lacks the problem's types, factors, upsampling, missing data or "
                             "activation";
    }
    if (is_plain(request->geometry) || (solver->takes && solver->takes(request->geometry)))
        return solver->propose(request);
    /* The only things that no wrapper makes up for. */
    return request->geometry->is_filter_gradient ? "it lacks the problem's types"
                                                 : "it does not sum int8 input exactly";
}

const char *propose_unwrapped(const Request *request) {
    Request inner = *request;
    inner.solvers++;
    return propose_if_taken(&inner);
}

typedef struct Wrapping {
    const Request *request;
    Wrap wrap;
    const void *context;
} Wrapping;

static void wrap_offer(const Request *request, const Candidate *candidate) {
    const Wrapping *wrapping = request->context;
    Node child = {request->solvers[0], *request->geometry, *candidate, NULL};
    child.candidate.instructions = request->facts->instructions;
    wrapping->wrap(wrapping->request, &child, wrapping->context);
}

static Request request_for(Wrapping *wrapping, const Geometry *geometry, int64_t workspace_limit) {
    Request inner = *wrapping->request;
    inner.geometry = geometry;
    inner.workspace_limit = workspace_limit;
    inner.offer = wrap_offer;
    inner.context = wrapping;
    return inner;
}

const char *propose_wrapped(const Request *request, const Geometry *geometry,
                            int64_t workspace_limit, Wrap wrap, const void *context) {
    Wrapping wrapping = {request, wrap, context};
    const Request inner = request_for(&wrapping, geometry, workspace_limit);
    return propose_unwrapped(&inner);
}

const char *propose_rewrapped(const Request *request, const Geometry *geometry,
                              int64_t workspace_limit, Wrap wrap, const void *context) {
    Wrapping wrapping = {request, wrap, context};
    const Request inner = request_for(&wrapping, geometry, workspace_limit);
    return propose_if_taken(&inner);
}

bool is_settled_unwrapped(const Request *request, const char **reason) {
    *reason = propose_unwrapped(request);
    return !*reason && wrapped_solver(request)->algorithm == OLACONV_ALGORITHM_DIRECT &&
           !request->is_thorough;
}

void offer_as(const Request *request, Candidate *candidate, const char *word) {
    /* The bounds on half data allow for its own kernels' rounding, and not for that of floats. */
    for (int index = 0; index < candidate->children.count; index++) {
        const Node *child = candidate->children.node[index];
        if (is_half(request->geometry->input_dtype) && !is_half(child->geometry.input_dtype) &&
            child->candidate.arithmetic == ARITHMETIC_ROUNDED)
            return;
    }
    VariantName name = name_of(candidate);
    add_word(&name, word);
    request->offer(request, candidate);
}

static int64_t aligned_bytes(olaconv_dtype dtype, int64_t count) {
    return round_up(saturating_product(count, element_bytes(dtype)), BUFFER_ALIGNMENT);
}

int64_t buffer_bytes(const Geometry *geometry, int64_t count) {
    return aligned_bytes(geometry->sum_dtype, count);
}

int64_t packed_input_bytes(const Geometry *child) {
    return aligned_bytes(child->input_dtype,
                         saturating_product(child->batch, child->input_batch_stride));
}

int64_t packed_output_bytes(const Geometry *child) {
    return aligned_bytes(child->output_dtype,
                         saturating_product(child->batch, child->output_batch_stride));
}

int64_t packed_bytes(const Geometry *child) {
    return packed_input_bytes(child) + packed_output_bytes(child);
}

int64_t items_per_chunk(const Request *request, int64_t bytes_per_item) {
    const int64_t room = smaller(request->workspace_limit / 2, AMPLE_CHUNK_BYTES);
    const int64_t batch = request->geometry->batch;
    return bytes_per_item == 0 ? batch : even_part(batch, larger(room / bytes_per_item, 1));
}

/* A child suits one batch size, so the last chunk moves back to be as large as the others. */
olaconv_status run_in_chunks(const Job *job, int64_t items,
                             olaconv_status (*run_chunk)(const Job *)) {
    const Geometry *geometry = job->geometry;
    const int64_t batch = geometry->batch;
    for (int64_t first = 0; first < batch && workers_poll(job->workers, 0); first += items) {
        const int64_t end = smaller(first + items, batch), start = end - items;
        Job chunk = *job;
        chunk.input = (const char *)job->input +
                      start * geometry->input_batch_stride * element_bytes(geometry->input_dtype);
        chunk.output = (char *)job->output + start * geometry->output_batch_stride *
                                                 element_bytes(geometry->output_dtype);
        const ProgressRange whole = workers_narrow_range(
            job->workers, (double)first / (double)batch, (double)end / (double)batch);
        TRY(run_chunk(&chunk));
        workers_restore_range(job->workers, whole);
    }
    return OLACONV_OK;
}

olaconv_status run_step(const Job *job, int index, const void *input, void *output, int64_t number,
                        int64_t count) {
    if (!workers_poll(job->workers, (double)number / (double)count))
        return OLACONV_ERROR_CANCELLED;
    const ProgressRange whole = workers_narrow_range(job->workers, (double)number / (double)count,
                                                     (double)(number + 1) / (double)count);
    const olaconv_status status = run_child(job, index, input, output);
    workers_restore_range(job->workers, whole);
    return status;
}

const Solver *wrapped_solver(const Request *request) {
    const Solver *const *solver = request->solvers;
    while (solver[1])
        solver++;
    return *solver;
}

Candidate named_after(const Node *child) {
    Candidate candidate = {0};
    memcpy(candidate.variant, child->candidate.variant, sizeof candidate.variant);
    memcpy(candidate.seams, child->candidate.seams, sizeof candidate.seams);
    return candidate;
}
