/* Software prefetch while butterflies run. A tile's rows are too short for the hardware prefetcher,
 * and loading and storing them would otherwise take as long as the transforms. */
#ifndef OLACONV_FFT_CPU_TRANSFORM_LOOKAHEAD_H
#define OLACONV_FFT_CPU_TRANSFORM_LOOKAHEAD_H

#include "internal/geometry.h"

enum { FETCH_BYTES = 64, MAX_REGIONS = 8 };

/* Addresses are integers, since they may lie outside the tensor: a fetch never faults. */
static inline void fetch_line(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

/* A box in a tensor. */
typedef struct Region {
    uintptr_t start;
    int64_t row_bytes, rows, planes;
    int64_t row_stride, plane_stride; /* in bytes */
} Region;

/* A zeroed Lookahead has nothing to prefetch. */
typedef struct Lookahead {
    uintptr_t next, row_end;
    int64_t row, plane; /* the next to be started */
    int region, region_count;
    Region regions[MAX_REGIONS];
} Lookahead;

static inline void lookahead_add(Lookahead *ahead, Region region) {
    if (region.row_bytes > 0 && region.rows > 0 && region.planes > 0)
        ahead->regions[ahead->region_count++] = region;
}

/* False if there is none. */
static inline bool lookahead_start_row(Lookahead *ahead) {
    if (ahead->region == ahead->region_count)
        return false;
    const Region *region = &ahead->regions[ahead->region];
    const uintptr_t start = region->start + (uintptr_t)(ahead->plane * region->plane_stride +
                                                        ahead->row * region->row_stride);
    ahead->next = start - start % FETCH_BYTES;
    ahead->row_end = start + (uintptr_t)region->row_bytes;
    if (++ahead->row == region->rows) {
        ahead->row = 0;
        if (++ahead->plane == region->planes) {
            ahead->plane = 0;
            ahead->region++;
        }
    }
    return true;
}

/* Fetches the next `count` cache lines, or what is left of a row. */
static inline void lookahead_fetch(Lookahead *ahead, int count) {
    if (ahead->next >= ahead->row_end && !lookahead_start_row(ahead))
        return;
    const uintptr_t next = ahead->next, last = ahead->row_end - 1;
    for (int line = 0; line < count; line++) {
        const uintptr_t address = next + (uintptr_t)line * FETCH_BYTES;
        fetch_line(address < last ? address : last);
    }
    ahead->next = next + (uintptr_t)count * FETCH_BYTES;
}

#endif
