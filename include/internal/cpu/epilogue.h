/* From sums to the output on the CPU: scale, bias, activation, pooling and rounding. */
#ifndef OLACONV_INTERNAL_CPU_EPILOGUE_H
#define OLACONV_INTERNAL_CPU_EPILOGUE_H

#include "internal/cpu/reals.h"

/* One real of the output before pooling. `channel` counts through all groups. */
typedef struct SumPlace {
    int64_t item, channel, part, position[AXES];
} SumPlace;

typedef double (*SumAt)(const Job *job, const SumPlace *place);

static inline double activated(const Job *job, const SumPlace *place, double sum) {
    const Geometry *geometry = job->geometry;
    if (geometry->dtype == OLACONV_I8) {
        sum += geometry->epilogue.has_bias ? ((const int32_t *)job->bias)[place->channel] : 0;
        sum *= (double)geometry->input_scale * job->scales[place->channel];
    } else if (geometry->epilogue.has_bias) {
        sum += read_real(job->bias, wide_dtype(geometry->dtype),
                         place->channel * part_count(geometry->dtype) + place->part);
    }
    return geometry->epilogue.rectifies && sum < 0 ? 0 : sum;
}

/* `place` has the position of the result. */
static inline double pooled(const Job *job, SumPlace place, SumAt sum_at) {
    if (!job->geometry->epilogue.pooling)
        return activated(job, &place, sum_at(job, &place));
    const Pool *pool = job->geometry->epilogue.pool;
    const bool averages = job->geometry->epilogue.pooling == OLACONV_POOLING_AVERAGE;
    const int64_t count = pool[Z].window * pool[Y].window * pool[X].window;
    double result = averages ? 0 : -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        SumPlace member = place;
        int64_t rest = i;
        for (int axis = X; axis >= Z; rest /= pool[axis--].window)
            member.position[axis] =
                place.position[axis] * pool[axis].step + rest % pool[axis].window;
        const double value = activated(job, &member, sum_at(job, &member));
        if (averages)
            result += value / (double)count;
        else if (value > result || isnan(value))
            result = value;
    }
    return result;
}

static inline void write_map(const Job *job, SumPlace place, SumAt sum_at) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = geometry->axis;
    const int64_t parts = part_count(geometry->dtype);
    const int64_t origin = place.item * geometry->output_batch_stride +
                           place.channel * geometry->output_channel_stride;
    int64_t *at = place.position;
    for (at[Z] = 0; at[Z] < pool_along(geometry, Z).results; at[Z]++)
        for (at[Y] = 0; at[Y] < pool_along(geometry, Y).results; at[Y]++)
            for (at[X] = 0; at[X] < pool_along(geometry, X).results; at[X]++) {
                const int64_t offset = origin + at[Z] * axis[Z].output_stride +
                                       at[Y] * axis[Y].output_stride +
                                       at[X] * axis[X].output_stride;
                for (place.part = 0; place.part < parts; place.part++)
                    write_real(job->output, geometry->output_dtype, offset * parts + place.part,
                               pooled(job, place, sum_at));
            }
}

static inline void write_results(const Job *job, SumAt sum_at) {
    const Geometry *geometry = job->geometry;
    for (int64_t item = 0; item < geometry->batch; item++)
        for (int64_t channel = 0; channel < geometry->groups * geometry->output_channels; channel++)
            write_map(job, (SumPlace){.item = item, .channel = channel}, sum_at);
}

#endif
