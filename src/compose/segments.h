/* How the repair's pass finds spoilt results without reading them all.
 *
 * Along one axis, the results that one sample spoils form a stretch of some least length, unless
 * the output's edge cuts it short: the filter's footprint. So the axis is
 * cut into *segments* that span no more than that. A stretch cannot lie strictly inside one, and if
 * a segment's two ends are finite, so is the rest.
 *
 *     results     . . . N N N N N N . . . . . . .      N: spoilt
 *     segments   [a . . a][b . . b][c . . c][d ..      only the lettered ends are read */
#ifndef OLACONV_SRC_COMPOSE_SEGMENTS_H
#define OLACONV_SRC_COMPOSE_SEGMENTS_H

#include "internal/repair.h"
#include "runtime/error.h"

BEGIN_C_LINKAGE

/* A segment is up to `results` results, a *gap* apart along `axis`. */
typedef struct Segments {
    int axis;
    int gap_bits, results;
    int64_t length; /* of the output along that axis */
} Segments;

enum { CPU_GAP_BITS = 7 }; /* along X */

static inline HOST_DEVICE int64_t segment_gap(const Segments *segments) {
    return INT64_C(1) << segments->gap_bits;
}

/* As many segments as the gap interleave, so that their first results lie side by side. */
static inline HOST_DEVICE int64_t first_in_segment(const Segments *segments, int64_t segment) {
    const int64_t place = segment & (segment_gap(segments) - 1);
    return (segment - place) * segments->results + place;
}

static inline HOST_DEVICE int64_t last_in_segment(const Segments *segments, int64_t first) {
    const int64_t gaps =
        smaller(segments->results - 1, (segments->length - 1 - first) >> segments->gap_bits);
    return first + (gaps << segments->gap_bits);
}

/* A geometry with one result for each segment. */
static inline Geometry segment_geometry(const Geometry *geometry, const Segments *segments) {
    const int64_t gap = segment_gap(segments), span = gap * segments->results;
    Geometry segmented = *geometry;
    for (int axis = 0; axis < AXES; axis++)
        segmented.axis[axis].output = pool_along(geometry, axis).results;
    segmented.axis[segments->axis].output =
        segments->length / span * gap + smaller(segments->length % span, gap);
    segmented.epilogue.pooling = OLACONV_POOLING_NONE;
    return segmented;
}

/* Each backend's part. `least` is the scope of a channel whose taps are all finite and nonzero. */
olaconv_status prepare_repair_on_cpu(const FilterJob *job, RepairScope least);
olaconv_status prepare_repair_on_gpu(const FilterJob *job);
olaconv_status repair_on_cpu(const Job *job, const Segments *segments);
olaconv_status repair_on_gpu(const Job *job, const Segments *segments);
double cpu_probe_seconds(const DeviceFacts *facts, const Geometry *segmented);

END_C_LINKAGE

#endif
