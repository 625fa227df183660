/* Only the head's first partition stands between a sample and its output. It is applied again for
 * each piece of a block, with zeros for the samples to come, so there is no delay. All else happens
 * once a block of the head is whole: its other partitions are summed for the next block, and each
 * longer level does an equal share of the work on its own latest block. */
#include "fft/partitioned/schedule.h"

#include "runtime/error.h"

/* The lines or bins that a stage has. */
static int64_t stage_length(const Partitioning *partitioning, const StageTask *task) {
    const Level *level = &partitioning->level[task->level];
    if (task->stage == STAGE_SUM)
        return level->count > 1 ? partitioning->output_lines * level->points : 0;
    return task->stage == STAGE_FORWARD ? partitioning->input_lines : partitioning->output_lines;
}

/* Where the head's outputs wait to be blended. */
static Lines block_of(const Convolver *convolver) {
    const Partitioning *partitioning = &convolver->partitioning;
    const int64_t lines = partitioning->output_lines, reals = partitioning->level[0].points;
    const int64_t offset =
        partitioning->bank * lines * reals * real_bytes(partitioning->shape.dtype);
    return (Lines){(char *)convolver->state + partitioning->blocks_at + offset, lines, 0, reals,
                   partitioning->parts};
}

/* Two filters share the forward stage, and during a fade each needs the others. */
static olaconv_status run_task(const Convolver *convolver, const StageTask *task,
                               struct CUstream_st *stream) {
    if (task->first >= task->end)
        return OLACONV_OK;
    TRY(convolver->engine->run(convolver, task, stream));
    if (task->stage == STAGE_FORWARD || !is_fading(convolver))
        return OLACONV_OK;
    const Convolver older = on_other_bank(convolver);
    StageTask again = *task;
    again.samples = block_of(&older);
    return convolver->engine->run(&older, &again, stream);
}

olaconv_status run_whole_stage(const Convolver *convolver, StageTask task,
                               struct CUstream_st *stream) {
    task.end = stage_length(&convolver->partitioning, &task);
    return run_task(convolver, &task, stream);
}

/* The nearest whole number of `grain`s to a fraction of `length`. */
static int64_t portion(int64_t length, int64_t grain, double fraction) {
    const int64_t grains = length / grain;
    return llround(fmin(fmax(fraction, 0), 1) * (double)grains) * grain;
}

/* To make calls take equal time, the stages are laid end to end by their cost and cut into one
 * share for each block of the head. So a stage begins only when those before it are complete. */
static olaconv_status run_share(const Convolver *convolver, int index, struct CUstream_st *stream) {
    const Partitioning *partitioning = &convolver->partitioning;
    const Level *level = &partitioning->level[index];
    const double outputs = (double)partitioning->output_lines;
    const double inputs_in_group = (double)partitioning->shape.inputs;
    const double costs[STAGES] = {
        [STAGE_FORWARD] = (double)partitioning->input_lines * TRANSFORM_COST,
        [STAGE_SUM] = outputs * inputs_in_group * (double)(level->count - 1),
        [STAGE_INVERSE] = outputs * (inputs_in_group + TRANSFORM_COST),
    };
    const double cost_of_sample =
        (costs[STAGE_FORWARD] + costs[STAGE_SUM] + costs[STAGE_INVERSE]) / (double)level->size;
    const int64_t elapsed = convolver->position % level->size;
    double before = cost_of_sample * (double)elapsed;
    double after = cost_of_sample * (double)(elapsed + partitioning->level[0].size);

    StageTask task = {.level = index, .block = convolver->position / level->size - 1};
    task.from = task.to = level->size;
    for (task.stage = STAGE_FORWARD; task.block >= 0 && task.stage < STAGES; task.stage++) {
        const int64_t length = stage_length(partitioning, &task);
        const int64_t grain = task.stage == STAGE_SUM ? SHORTEST_PARTITION : 1;
        if (length == 0)
            continue;
        task.first = portion(length, grain, before / costs[task.stage]);
        task.end = portion(length, grain, after / costs[task.stage]);
        TRY(run_task(convolver, &task, stream));
        before -= costs[task.stage];
        after -= costs[task.stage];
    }
    return OLACONV_OK;
}

olaconv_status convolver_catch_up(Convolver *convolver, struct CUstream_st *stream) {
    if (!convolver->is_behind)
        return OLACONV_OK;
    convolver->is_behind = false;
    const int64_t next = convolver->position / convolver->partitioning.level[0].size;
    TRY(run_whole_stage(convolver, (StageTask){.stage = STAGE_SUM, .block = next}, stream));
    for (int index = 1; index < convolver->partitioning.levels; index++)
        TRY(run_share(convolver, index, stream));
    return OLACONV_OK;
}

/* The head's inverse stage, for the new samples of its task. */
static olaconv_status write_outputs(const Convolver *convolver, StageTask task, Lines output,
                                    struct CUstream_st *stream) {
    const Partitioning *partitioning = &convolver->partitioning;
    const olaconv_dtype dtype = partitioning->shape.dtype;
    const int64_t step = partitioning->shape.step;
    const int64_t count = convolver_outputs(convolver, task.to - task.from);
    const bool blends = step > 1 || is_fading(convolver);
    if (count == 0)
        return OLACONV_OK;
    task.stage = STAGE_INVERSE;
    task.samples = blends ? block_of(convolver) : output;
    TRY(run_whole_stage(convolver, task, stream));
    if (!blends)
        return OLACONV_OK;

    const int64_t skipped = round_up(convolver->position, step) - convolver->position;
    Blend blend = {.newer = lines_from(task.samples, skipped, dtype),
                   .output = output,
                   .lines = partitioning->output_lines,
                   .parts = partitioning->parts,
                   .count = count,
                   .share = 1};
    blend.newer.stride *= step;
    if (is_fading(convolver)) {
        const Convolver older = on_other_bank(convolver);
        blend.older = lines_from(block_of(&older), skipped, dtype).data;
        blend.share = fade_share(convolver, convolver->position + skipped);
        blend.growth = fade_share(convolver, convolver->fade_start + step - 1);
    }
    return convolver->engine->blend(convolver, &blend, stream);
}

olaconv_status convolver_advance(Convolver *convolver, Lines input, Lines output, int64_t count,
                                 struct CUstream_st *stream) {
    const olaconv_dtype dtype = convolver->partitioning.shape.dtype;
    const int64_t size = convolver->partitioning.level[0].size;
    for (int64_t done = 0, written = 0; done < count;) {
        TRY(convolver_catch_up(convolver, stream));
        StageTask task = {.block = convolver->position / size, .from = convolver->position % size};
        task.to = smaller(size, task.from + count - done);

        task.stage = STAGE_FORWARD;
        task.samples = lines_from(input, done, dtype);
        TRY(run_whole_stage(convolver, task, stream));
        TRY(write_outputs(convolver, task, lines_from(output, written, dtype), stream));

        done += task.to - task.from;
        written += convolver_outputs(convolver, task.to - task.from);
        convolver->position += task.to - task.from;
        convolver->is_behind = task.to == size;
    }
    return OLACONV_OK;
}
