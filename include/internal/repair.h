/* What the repair of NaN and infinity keeps in a prepared filter: a RepairScope for each output
 * channel, and then the taps as the backend's generic solver has them. The solver's own part
 * follows. */
#ifndef OLACONV_INTERNAL_REPAIR_H
#define OLACONV_INTERNAL_REPAIR_H

#include "internal/solver.h"

/* Which of an output channel's results may be wrong, given its taps. */
typedef enum RepairScope {
    REPAIR_NONE,
    REPAIR_NON_FINITE,
    REPAIR_ALL, /* a tap is not finite, and a solver may not multiply it by the zeros outside */
} RepairScope;

static inline int64_t scopes_bytes(const Geometry *geometry) {
    return round_up(geometry->groups * geometry->output_channels * (int64_t)sizeof(RepairScope),
                    BUFFER_ALIGNMENT);
}

#endif
