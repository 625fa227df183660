/* Changes a stream's filter. The new one's outputs are those that it would give had it been there
 * from the start, so a long tail fades with the rest and never builds up from silence.
 *
 * The delay lines depend only on the input, so both filters share them. But each level has already
 * worked ahead for the old filter, and that work is done here for the new one. */
#include "fft/partitioned/schedule.h"

#include "runtime/error.h"

/* The output is linear in all that a bank holds. So a fade that is cut short becomes one filter:
 * the mixture that the last output had. */
static olaconv_status freeze_fade(Convolver *convolver, struct CUstream_st *stream) {
    const Partitioning *partitioning = &convolver->partitioning;
    char *state = convolver->state;
    const Lines bank = {state + partitioning->bank * partitioning->bank_bytes, 1, 0, 0, 1};
    const Blend blend = {
        .newer = bank,
        .older = state + !partitioning->bank * partitioning->bank_bytes,
        .output = bank,
        .lines = 1,
        .parts = 1,
        .count = partitioning->bank_bytes / real_bytes(partitioning->shape.dtype),
        .share = fade_share(convolver, convolver->position - 1),
    };
    convolver->fade_end = convolver->position;
    return convolver->engine->blend(convolver, &blend, stream);
}

/* Computes a later level's results for a block that is whole. The ring of spectra must hold the
 * windows that they need, but for `window`, which is transformed again from the history. */
static olaconv_status redo_block(const Convolver *convolver, int level, int64_t block,
                                 int64_t window, struct CUstream_st *stream) {
    const int64_t size = convolver->partitioning.level[level].size;
    StageTask task = {STAGE_FORWARD, level, window, .from = size, .to = size};
    if (window >= 0)
        TRY(run_whole_stage(convolver, task, stream));
    task.block = block;
    for (task.stage = STAGE_SUM; block >= 0 && task.stage < STAGES; task.stage++)
        TRY(run_whole_stage(convolver, task, stream));
    return OLACONV_OK;
}

/* A level is giving out the results of the block before last, and working on those of the last.
 * The last's window may have taken the place of the oldest that the one before needs. */
static olaconv_status catch_up_with_input(const Convolver *convolver, struct CUstream_st *stream) {
    const Partitioning *partitioning = &convolver->partitioning;
    for (int index = 1; index < partitioning->levels; index++) {
        const Level *level = &partitioning->level[index];
        const int64_t last = convolver->position / level->size - 1;
        TRY(redo_block(convolver, index, last - 1, last - level->count, stream));
        TRY(redo_block(convolver, index, last, last, stream));
    }
    const int64_t block = convolver->position / partitioning->level[0].size;
    return run_whole_stage(convolver, (StageTask){.stage = STAGE_SUM, .block = block}, stream);
}

olaconv_status convolver_change_filter(Convolver *convolver, const Response *response, int64_t fade,
                                       struct CUstream_st *stream) {
    TRY(convolver_catch_up(convolver, stream));
    if (is_fading(convolver))
        TRY(freeze_fade(convolver, stream));
    Convolver changed = on_other_bank(convolver);
    TRY(convolver->engine->prepare(&changed, response, stream, NULL));
    TRY(catch_up_with_input(&changed, stream));
    changed.fade_start = convolver->position;
    changed.fade_end = convolver->position + fade;
    *convolver = changed;
    return OLACONV_OK;
}
