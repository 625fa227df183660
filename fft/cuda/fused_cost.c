#include "fft/cuda/fused.h"
double fusion_seconds(const Request *request, const Fusion *fusion) {
    return issue_seconds(request->facts, (fusion->kernel.is_bank ? 80.0 : 130.0) * fusion->tiles *
                                             fusion->filters * fusion->kernel.threads *
                                             fusion->kernel.points);
}
