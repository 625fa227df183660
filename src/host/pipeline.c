#include "src/host/pipeline.h"

#include "internal/children.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "src/host/window.h"

#include <stdlib.h>

enum { UPLOAD, COMPUTE, DOWNLOAD, STAGES };

enum {
    LEAST_ROW_BYTES = 512,    /* a copy engine is slower than the threads on shorter rows */
    UNPINNED_BYTES = 1 << 20, /* pinning does not repay itself on a lone chunk up to this */
};

/* The slots of one direction. */
typedef struct Ring {
    olaconv_tensor tensor;
    char *device;
    char *staging; /* in host memory, and made when first needed */
    bool is_pinned;
} Ring;

struct Pipeline {
    int ordinal, slots;
    const olaconv_problem *problem;
    const Chunking *chunking;
    Ring input, output;
    struct CUstream_st *stream[STAGES];
    struct CUevent_st *done[STAGES][MAX_SLOTS];
};

static olaconv_status create_ring(Ring *ring, const Pipeline *pipeline,
                                  const olaconv_tensor *tensor, const char *purpose) {
    ring->tensor = *tensor;
    ring->is_pinned = pipeline->slots > 1 || slot_bytes(tensor) > UNPINNED_BYTES;
    return device_allocate(pipeline->ordinal, (void **)&ring->device,
                           saturating_product(pipeline->slots, slot_bytes(tensor)), purpose);
}

olaconv_status pipeline_create(Pipeline **made, int ordinal, const olaconv_problem *problem,
                               const Chunking *chunking) {
    Pipeline *pipeline = *made = malloc(sizeof *pipeline);
    if (!pipeline)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a plan");
    *pipeline = (Pipeline){.ordinal = ordinal,
                           .slots = slot_count(chunking),
                           .problem = problem,
                           .chunking = chunking};
    TRY(create_ring(&pipeline->input, pipeline, &chunking->chunk.input, "chunks of the input"));
    TRY(create_ring(&pipeline->output, pipeline, &chunking->chunk.output, "chunks of the output"));
    for (int stage = 0; stage < STAGES; stage++) {
        TRY(gpu_stream_create(&pipeline->stream[stage]));
        for (int slot = 0; slot < pipeline->slots; slot++)
            TRY(gpu_event_create(&pipeline->done[stage][slot]));
    }
    return OLACONV_OK;
}

static void destroy_ring(const Ring *ring, int ordinal) {
    device_release(ordinal, ring->device);
    if (ring->is_pinned)
        device_release_pinned(ring->staging);
    else
        device_release(NO_DEVICE, ring->staging);
}

void pipeline_destroy(Pipeline *pipeline) {
    if (!pipeline)
        return;
    for (int stage = 0; stage < STAGES; stage++) {
        gpu_stream_destroy(pipeline->stream[stage]);
        for (int slot = 0; slot < pipeline->slots; slot++)
            gpu_event_destroy(pipeline->done[stage][slot]);
    }
    destroy_ring(&pipeline->input, pipeline->ordinal);
    destroy_ring(&pipeline->output, pipeline->ordinal);
    free(pipeline);
}

/* One chunk of one execution. */
typedef struct Passage {
    Pipeline *pipeline;
    const Job *job;
    Place place;
    int slot;
    bool reuses_slot;
    bool uploads_directly, downloads_directly; /* between the caller's memory and the device */
} Passage;

static View slot_in(const Ring *ring, char *memory, int slot) {
    return (View){ring->tensor, memory + slot * slot_bytes(&ring->tensor)};
}

static olaconv_status staged_slot(View *view, const Passage *passage, Ring *ring) {
    const int64_t bytes = passage->pipeline->slots * slot_bytes(&ring->tensor);
    void **staging = (void **)&ring->staging;
    if (!ring->staging)
        TRY(ring->is_pinned ? device_allocate_pinned(staging, bytes, "staging")
                            : device_allocate(NO_DEVICE, staging, bytes, "staging"));
    *view = slot_in(ring, ring->staging, passage->slot);
    return OLACONV_OK;
}

static bool suits_copy_engine(Move move) {
    return move_is_rows(move) && (move.repeat[0].count == 1 || move.run >= LEAST_ROW_BYTES);
}

static View piece_in(View window, const Piece *piece) {
    return (View){piece->box, window.data + piece->offset};
}

static View device_piece(const Passage *passage, const Piece *piece) {
    const Ring *ring = &passage->pipeline->input;
    return piece_in(slot_in(ring, ring->device, passage->slot), piece);
}

static olaconv_status check_piece(void *context, const Piece *piece) {
    Passage *passage = context;
    const View device = device_piece(passage, piece);
    passage->uploads_directly &= piece->is_forward
                                     ? suits_copy_engine(move_between(device, piece->source))
                                     : move_is_rows(move_between(device, device));
    return OLACONV_OK;
}

static olaconv_status stage_piece(const Passage *passage, const Piece *piece, View *staged) {
    Pipeline *pipeline = passage->pipeline;
    TRY(staged_slot(staged, passage, &pipeline->input));
    TRY(gpu_event_wait(pipeline->done[UPLOAD][passage->slot]));
    *staged = piece_in(*staged, piece);
    move_on_host(move_between(*staged, piece->source), passage->job->workers);
    return OLACONV_OK;
}

static olaconv_status send_piece(const Passage *passage, const Piece *piece, View source) {
    return move_on_gpu(move_between(device_piece(passage, piece), source),
                       passage->pipeline->stream[UPLOAD]);
}

static olaconv_status send_if_forward(void *passage, const Piece *piece) {
    return piece->is_forward ? send_piece(passage, piece, piece->source) : OLACONV_OK;
}

static olaconv_status stage_and_send_unless_forward(void *passage, const Piece *piece) {
    View staged;
    if (piece->is_forward)
        return OLACONV_OK;
    TRY(stage_piece(passage, piece, &staged));
    return send_piece(passage, piece, staged);
}

static olaconv_status stage_only(void *passage, const Piece *piece) {
    View staged;
    return stage_piece(passage, piece, &staged);
}

static olaconv_status visit_window(Passage *passage, PieceVisitor visit) {
    const Pipeline *pipeline = passage->pipeline;
    return visit_pieces(pipeline->problem, passage->job->input, pipeline->chunking, &passage->place,
                        visit, passage);
}

static View fresh_part(View window, const Passage *passage) {
    const int sliding = passage->pipeline->chunking->sliding;
    const int64_t shared = passage->place.shared;
    return view_part(window, sliding, shared, window.tensor.shape[sliding] - shared);
}

static olaconv_status upload(Passage *passage) {
    Pipeline *pipeline = passage->pipeline;
    Ring *ring = &pipeline->input;
    struct CUstream_st *stream = pipeline->stream[UPLOAD];
    /* The last to read this slot was the chunk in the next, for its halo. */
    if (passage->reuses_slot)
        TRY(gpu_stream_wait(stream,
                            pipeline->done[COMPUTE][(passage->slot + 1) % pipeline->slots]));
    if (passage->uploads_directly)
        TRY(visit_window(passage, check_piece));
    if (passage->uploads_directly) { /* the boundary is staged while the rest is on its way */
        TRY(visit_window(passage, send_if_forward));
        TRY(visit_window(passage, stage_and_send_unless_forward));
    } else {
        TRY(visit_window(passage, stage_only));
        const View device = slot_in(ring, ring->device, passage->slot),
                   staged = slot_in(ring, ring->staging, passage->slot);
        TRY(move_on_gpu(move_between(fresh_part(device, passage), fresh_part(staged, passage)),
                        stream));
    }
    return gpu_event_record(pipeline->done[UPLOAD][passage->slot], stream);
}

static olaconv_status take_halo(const Passage *passage) {
    const Pipeline *pipeline = passage->pipeline;
    const Ring *ring = &pipeline->input;
    const int sliding = pipeline->chunking->sliding;
    const int64_t shared = passage->place.shared, samples = ring->tensor.shape[sliding];
    const View window = slot_in(ring, ring->device, passage->slot),
               before = slot_in(ring, ring->device,
                                (passage->slot + pipeline->slots - 1) % pipeline->slots);
    return move_on_gpu(move_between(view_part(window, sliding, 0, shared),
                                    view_part(before, sliding, samples - shared, shared)),
                       pipeline->stream[COMPUTE]);
}

static olaconv_status compute(const Passage *passage, const Node *tree) {
    const Pipeline *pipeline = passage->pipeline;
    Job job = *passage->job;
    job.input = slot_in(&pipeline->input, pipeline->input.device, passage->slot).data;
    job.output = slot_in(&pipeline->output, pipeline->output.device, passage->slot).data;
    job.stream = pipeline->stream[COMPUTE];
    job.workers = NULL;
    if (passage->place.shared > 0)
        TRY(take_halo(passage));
    TRY(gpu_stream_wait(job.stream, pipeline->done[DOWNLOAD][passage->slot]));
    TRY(gpu_stream_wait(job.stream, pipeline->done[UPLOAD][passage->slot]));
    TRY(run_node(tree, &job));
    return gpu_event_record(pipeline->done[COMPUTE][passage->slot], job.stream);
}

/* From a chunk's results to the caller's output, without those that are there already. */
static Move delivery(const Passage *passage, View results) {
    const Place *place = &passage->place;
    View output = {passage->pipeline->problem->output, passage->job->output};
    for (int d = 0; d < results.tensor.rank; d++) {
        const int64_t length = results.tensor.shape[d] - place->repeated[d];
        results = view_part(results, d, place->repeated[d], length);
        output = view_part(output, d, place->first[d] + place->repeated[d], length);
    }
    return move_between(output, results);
}

static olaconv_status download(Passage *passage) {
    Pipeline *pipeline = passage->pipeline;
    struct CUstream_st *stream = pipeline->stream[DOWNLOAD];
    const View results = slot_in(&pipeline->output, pipeline->output.device, passage->slot);
    Move move = delivery(passage, results);
    passage->downloads_directly &= suits_copy_engine(move);
    if (!passage->downloads_directly) {
        View staged;
        TRY(staged_slot(&staged, passage, &pipeline->output));
        move = move_between(staged, results);
    }
    TRY(gpu_stream_wait(stream, pipeline->done[COMPUTE][passage->slot]));
    TRY(move_on_gpu(move, stream));
    return gpu_event_record(pipeline->done[DOWNLOAD][passage->slot], stream);
}

/* A call that reports progress keeps pace with the GPU, so that little is left to wait for if it is
 * cancelled. */
static olaconv_status finish_chunk(const Passage *passage) {
    const Ring *ring = &passage->pipeline->output;
    Workers *workers = passage->job->workers;
    if (!passage->downloads_directly || workers_report_progress(workers))
        TRY(gpu_event_wait(passage->pipeline->done[DOWNLOAD][passage->slot]));
    if (!passage->downloads_directly)
        move_on_host(delivery(passage, slot_in(ring, ring->staging, passage->slot)), workers);
    return OLACONV_OK;
}

static bool is_wholly_pinned(const olaconv_tensor *tensor, const char *data) {
    const Span span = tensor_span(tensor);
    return is_pinned_range(data + span.start, span.bytes);
}

/* A slot's staging is emptied as late as can be, just before the slot is used again. */
static olaconv_status pass_chunks(Pipeline *pipeline, const Node *tree, const Job *job) {
    const olaconv_problem *problem = pipeline->problem;
    const int64_t count = pipeline->chunking->count, lag = pipeline->slots - 1;
    const Passage common = {
        .pipeline = pipeline,
        .job = job,
        .uploads_directly = is_wholly_pinned(&problem->input, job->input),
        .downloads_directly = is_wholly_pinned(&problem->output, job->output),
    };
    Passage passages[MAX_SLOTS];
    for (int64_t number = 0; number < count + lag; number++) {
        if (!workers_poll(job->workers, (double)larger(number - lag, 0) / (double)count))
            return OLACONV_ERROR_CANCELLED;
        if (number < count) {
            const int slot = (int)(number % pipeline->slots);
            Passage *passage = &passages[slot];
            *passage = common;
            passage->slot = slot;
            passage->reuses_slot = number >= pipeline->slots;
            passage->place = place_of(pipeline->chunking, problem, number);
            TRY(upload(passage));
            TRY(compute(passage, tree));
            TRY(download(passage));
        }
        if (number >= lag)
            TRY(finish_chunk(&passages[(number - lag) % pipeline->slots]));
    }
    return gpu_wait(pipeline->stream[DOWNLOAD]);
}

olaconv_status pipeline_run(Pipeline *pipeline, const Node *tree, const Job *job) {
    const olaconv_status status = pass_chunks(pipeline, tree, job);
    for (int stage = 0; stage < STAGES && status != OLACONV_OK; stage++)
        (void)gpu_wait(pipeline->stream[stage]);
    return status;
}
