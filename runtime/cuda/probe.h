/* Whether a card can run the kernels of this build. */
#ifndef OLACONV_RUNTIME_CUDA_PROBE_H
#define OLACONV_RUNTIME_CUDA_PROBE_H

#include "internal/basics.h"

#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <string.h>

BEGIN_C_LINKAGE

/* Loads an empty kernel that is compiled as all the others are. */
cudaError_t load_probe_kernel(void);

/* `architectures` is a list such as "sm_90a compute_75". Machine code runs on later cards of its
 * own major version, and PTX on all later cards if the driver is as new as the compiler. Code with
 * the suffix "a" runs on one version only. */
static inline bool has_code_for(const char *architectures, int capability, bool driver_reads_ptx) {
    for (const char *mark = strchr(architectures, '_'); mark; mark = strchr(mark + 1, '_')) {
        char *suffix;
        const long built = strtol(mark + 1, &suffix, 10);
        const bool is_ptx = mark[-1] == 'e';
        if ((*suffix == 'a' ? built == capability : built <= capability) &&
            (is_ptx ? driver_reads_ptx : built / 10 == capability / 10))
            return true;
    }
    return false;
}

END_C_LINKAGE

#endif
