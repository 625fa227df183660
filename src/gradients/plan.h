/* A backward call's stages, each with the solver chosen for it. They run in turn, so all but dz
 * share the workspace:
 *
 *     [ dz | a widened bias | z or the extended dx | the prepared filter | the solver's workspace ]
 */
#ifndef OLACONV_SRC_GRADIENTS_PLAN_H
#define OLACONV_SRC_GRADIENTS_PLAN_H

#include "src/api/plan.h"
#include "src/gradients/problems.h"

typedef struct Stage {
    olaconv_plan plan; /* without host buffers */
    Node *filter_tree; /* NULL for a filter gradient */
    int64_t filter_at, workspace_at;
} Stage;

struct olaconv_gradient_plan {
    Backward backward;
    Stage stages[STAGES];
    int ordinal;
    const Driver *driver; /* that checks pointers, or NULL */
    WorkSettings work;
    int64_t bias_at, buffer_at, workspace_bytes;
    void *one;         /* the input of STAGE_BIAS */
    HostBuffers *host; /* with host memory */
};

static inline bool widens_bias(const Backward *backward) {
    return backward->has_stage[STAGE_SUMS] && backward->forward.bias_dtype;
}

#endif
