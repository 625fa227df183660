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
typedef struct ChunkRun {
    Pipeline *pipeline;
    const Job *job;
    Place place;
    int slot;
    bool reuses_slot;
    bool uploads_directly, downloads_directly; /* between the caller's memory and the device */
} ChunkRun;

static View slot_in(const Ring *ring, char *memory, int slot) {
    return (View){ring->tensor, memory + slot * slot_bytes(&ring->tensor)};
}

static olaconv_status staged_slot(View *view, const ChunkRun *chunk_run, Ring *ring) {
    const int64_t bytes = chunk_run->pipeline->slots * slot_bytes(&ring->tensor);
    void **staging = (void **)&ring->staging;
    if (!ring->staging)
        TRY(ring->is_pinned ? device_allocate_pinned(staging, bytes, "staging")
                            : device_allocate(NO_DEVICE, staging, bytes, "staging"));
    *view = slot_in(ring, ring->staging, chunk_run->slot);
    return OLACONV_OK;
}

static bool suits_copy_engine(Move move) {
    return move_is_rows(move) && (move.repeat[0].count == 1 || move.run >= LEAST_ROW_BYTES);
}

static View piece_in(View window, const Piece *piece) {
    return (View){piece->box, window.data + piece->offset};
}

static View device_piece(const ChunkRun *chunk_run, const Piece *piece) {
    const Ring *ring = &chunk_run->pipeline->input;
    return piece_in(slot_in(ring, ring->device, chunk_run->slot), piece);
}

static olaconv_status check_piece(void *context, const Piece *piece) {
    ChunkRun *chunk_run = context;
    const View device = device_piece(chunk_run, piece);
    chunk_run->uploads_directly &= piece->is_forward
                                       ? suits_copy_engine(move_between(device, piece->source))
                                       : move_is_rows(move_between(device, device));
    return OLACONV_OK;
}

static olaconv_status stage_piece(const ChunkRun *chunk_run, const Piece *piece, View *staged) {
    Pipeline *pipeline = chunk_run->pipeline;
    TRY(staged_slot(staged, chunk_run, &pipeline->input));
    TRY(gpu_event_wait(pipeline->done[UPLOAD][chunk_run->slot]));
    *staged = piece_in(*staged, piece);
    move_on_host(move_between(*staged, piece->source), chunk_run->job->workers);
    return OLACONV_OK;
}

static olaconv_status send_piece(const ChunkRun *chunk_run, const Piece *piece, View source) {
    return move_on_gpu(move_between(device_piece(chunk_run, piece), source),
                       chunk_run->pipeline->stream[UPLOAD]);
}

static olaconv_status send_if_forward(void *chunk_run, const Piece *piece) {
    return piece->is_forward ? send_piece(chunk_run, piece, piece->source) : OLACONV_OK;
}

static olaconv_status stage_and_send_unless_forward(void *chunk_run, const Piece *piece) {
    View staged;
    if (piece->is_forward)
        return OLACONV_OK;
    TRY(stage_piece(chunk_run, piece, &staged));
    return send_piece(chunk_run, piece, staged);
}

static olaconv_status stage_only(void *chunk_run, const Piece *piece) {
    View staged;
    return stage_piece(chunk_run, piece, &staged);
}

static olaconv_status visit_window(ChunkRun *chunk_run, PieceVisitor visit) {
    const Pipeline *pipeline = chunk_run->pipeline;
    return visit_pieces(pipeline->problem, chunk_run->job->input, pipeline->chunking,
                        &chunk_run->place, visit, chunk_run);
}

static View fresh_part(View window, const ChunkRun *chunk_run) {
    const int sliding = chunk_run->pipeline->chunking->sliding;
    const int64_t shared = chunk_run->place.shared;
    return view_part(window, sliding, shared, window.tensor.shape[sliding] - shared);
}

static olaconv_status upload(ChunkRun *chunk_run) {
    Pipeline *pipeline = chunk_run->pipeline;
    Ring *ring = &pipeline->input;
    struct CUstream_st *stream = pipeline->stream[UPLOAD];
    /* The last reader of this slot was the chunk in the next slot, which copied its halo from
     * here. */
    if (chunk_run->reuses_slot)
        TRY(gpu_stream_wait(stream,
                            pipeline->done[COMPUTE][(chunk_run->slot + 1) % pipeline->slots]));
    if (chunk_run->uploads_directly)
        TRY(visit_window(chunk_run, check_piece));
    if (chunk_run->uploads_directly) { /* the boundary is staged while the rest is on its way */
        TRY(visit_window(chunk_run, send_if_forward));
        TRY(visit_window(chunk_run, stage_and_send_unless_forward));
    } else {
        TRY(visit_window(chunk_run, stage_only));
        const View device = slot_in(ring, ring->device, chunk_run->slot),
                   staged = slot_in(ring, ring->staging, chunk_run->slot);
        TRY(move_on_gpu(move_between(fresh_part(device, chunk_run), fresh_part(staged, chunk_run)),
                        stream));
    }
    return gpu_event_record(pipeline->done[UPLOAD][chunk_run->slot], stream);
}

static olaconv_status take_halo(const ChunkRun *chunk_run) {
    const Pipeline *pipeline = chunk_run->pipeline;
    const Ring *ring = &pipeline->input;
    const int sliding = pipeline->chunking->sliding;
    const int64_t shared = chunk_run->place.shared, samples = ring->tensor.shape[sliding];
    const View window = slot_in(ring, ring->device, chunk_run->slot),
               before = slot_in(ring, ring->device,
                                (chunk_run->slot + pipeline->slots - 1) % pipeline->slots);
    return move_on_gpu(move_between(view_part(window, sliding, 0, shared),
                                    view_part(before, sliding, samples - shared, shared)),
                       pipeline->stream[COMPUTE]);
}

static olaconv_status compute(const ChunkRun *chunk_run, const Node *tree) {
    const Pipeline *pipeline = chunk_run->pipeline;
    Job job = *chunk_run->job;
    job.input = slot_in(&pipeline->input, pipeline->input.device, chunk_run->slot).data;
    job.output = slot_in(&pipeline->output, pipeline->output.device, chunk_run->slot).data;
    job.stream = pipeline->stream[COMPUTE];
    job.workers = NULL;
    if (chunk_run->place.shared > 0)
        TRY(take_halo(chunk_run));
    TRY(gpu_stream_wait(job.stream, pipeline->done[DOWNLOAD][chunk_run->slot]));
    TRY(gpu_stream_wait(job.stream, pipeline->done[UPLOAD][chunk_run->slot]));
    TRY(run_node(tree, &job));
    return gpu_event_record(pipeline->done[COMPUTE][chunk_run->slot], job.stream);
}

/* From a chunk's results to the caller's output, without those that are there already. */
static Move output_move(const ChunkRun *chunk_run, View results) {
    const Place *place = &chunk_run->place;
    View output = {chunk_run->pipeline->problem->output, chunk_run->job->output};
    for (int d = 0; d < results.tensor.rank; d++) {
        const int64_t length = results.tensor.shape[d] - place->repeated[d] - place->excess[d];
        results = view_part(results, d, place->repeated[d], length);
        output = view_part(output, d, place->first[d] + place->repeated[d], length);
    }
    return move_between(output, results);
}

static olaconv_status download(ChunkRun *chunk_run) {
    Pipeline *pipeline = chunk_run->pipeline;
    struct CUstream_st *stream = pipeline->stream[DOWNLOAD];
    const View results = slot_in(&pipeline->output, pipeline->output.device, chunk_run->slot);
    Move move = output_move(chunk_run, results);
    chunk_run->downloads_directly &= suits_copy_engine(move);
    if (!chunk_run->downloads_directly) {
        View staged;
        TRY(staged_slot(&staged, chunk_run, &pipeline->output));
        move = move_between(staged, results);
    }
    TRY(gpu_stream_wait(stream, pipeline->done[COMPUTE][chunk_run->slot]));
    TRY(move_on_gpu(move, stream));
    return gpu_event_record(pipeline->done[DOWNLOAD][chunk_run->slot], stream);
}

/* A call that reports progress keeps pace with the GPU, so that little is left to wait for if it is
 * cancelled. */
static olaconv_status finish_chunk(const ChunkRun *chunk_run) {
    const Ring *ring = &chunk_run->pipeline->output;
    Workers *workers = chunk_run->job->workers;
    if (!chunk_run->downloads_directly || workers_report_progress(workers))
        TRY(gpu_event_wait(chunk_run->pipeline->done[DOWNLOAD][chunk_run->slot]));
    if (!chunk_run->downloads_directly)
        move_on_host(output_move(chunk_run, slot_in(ring, ring->staging, chunk_run->slot)),
                     workers);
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
    const ChunkRun common = {
        .pipeline = pipeline,
        .job = job,
        .uploads_directly = is_wholly_pinned(&problem->input, job->input),
        .downloads_directly = is_wholly_pinned(&problem->output, job->output),
    };
    ChunkRun chunk_runs[MAX_SLOTS];
    for (int64_t number = 0; number < count + lag; number++) {
        if (!workers_poll(job->workers, (double)larger(number - lag, 0) / (double)count))
            return OLACONV_ERROR_CANCELLED;
        if (number < count) {
            const int slot = (int)(number % pipeline->slots);
            ChunkRun *chunk_run = &chunk_runs[slot];
            *chunk_run = common;
            chunk_run->slot = slot;
            chunk_run->reuses_slot = number >= pipeline->slots;
            chunk_run->place = place_of(pipeline->chunking, problem, number);
            TRY(upload(chunk_run));
            TRY(compute(chunk_run, tree));
            TRY(download(chunk_run));
        }
        if (number >= lag)
            TRY(finish_chunk(&chunk_runs[(number - lag) % pipeline->slots]));
    }
    return gpu_wait(pipeline->stream[DOWNLOAD]);
}

olaconv_status pipeline_run(Pipeline *pipeline, const Node *tree, const Job *job) {
    const olaconv_status status = pass_chunks(pipeline, tree, job);
    for (int stage = 0; stage < STAGES && status != OLACONV_OK; stage++)
        (void)gpu_wait(pipeline->stream[stage]);
    return status;
}
