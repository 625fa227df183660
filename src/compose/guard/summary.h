/* What a guarded solver needs to know of each output channel's taps. */
#ifndef OLACONV_SRC_COMPOSE_GUARD_SUMMARY_H
#define OLACONV_SRC_COMPOSE_GUARD_SUMMARY_H

#include "internal/cpu/guard.h"

/* `taps` are as direct/cpu/taps.h lays them out. */
TapSummary summarise_taps(const Geometry *geometry, const void *taps, int64_t channel);
TapSizes measure_taps(const Geometry *geometry, const void *taps, int64_t channel);

#endif
