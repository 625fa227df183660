#include "src/planner/solvers.h"

#include "runtime/error.h"
#include "src/problem/structs.h"

#include <string.h>

/* A solver listed here is planned with, tested and timed. The earlier one wins a tie. */
#define CPU_SOLVERS(EACH)                                                                          \
    EACH(cpu_tiled_solver)                                                                         \
    EACH(cpu_short_solver)                                                                         \
    EACH(cpu_generic_solver)                                                                       \
    EACH(cpu_overlap_save_solver)

#ifdef OLACONV_WITH_CUDA
#define CUDA_SOLVERS(EACH)                                                                         \
    EACH(cuda_rolling_solver)                                                                      \
    EACH(cuda_interleaved_solver)                                                                  \
    EACH(cuda_strips_solver)                                                                       \
    EACH(cuda_polyphase_solver)                                                                    \
    EACH(cuda_tiled_solver)                                                                        \
    EACH(cuda_matrix_solver)                                                                       \
    EACH(cuda_generic_solver)                                                                      \
    EACH(cuda_fused_line_solver)                                                                   \
    EACH(cuda_fused_plane_solver)                                                                  \
    EACH(cuda_passes_solver)                                                                       \
    EACH(cuda_mixing_solver)                                                                       \
    EACH(cuda_overlap_add_solver)
#else
#define CUDA_SOLVERS(EACH)
#endif

#define DECLARATION(solver) extern const Solver solver;
#define ADDRESS(solver) &(solver),

CUDA_SOLVERS(DECLARATION)
CPU_SOLVERS(DECLARATION)

static const Solver *const solvers[] = {CUDA_SOLVERS(ADDRESS) CPU_SOLVERS(ADDRESS)};
_Static_assert(LENGTH_OF(solvers) <= MAX_SOLVERS, "raise MAX_SOLVERS");

int olaconv_solver_count(void) {
    return LENGTH_OF(solvers);
}

const Solver *solver_at(int index) {
    return solvers[index];
}

bool transforms_filter(const Solver *solver) {
#ifdef OLACONV_WITH_CUDA
    if (solver == &cuda_matrix_solver)
        return true;
#endif
    return solver->algorithm == OLACONV_ALGORITHM_FFT;
}

const Solver *solver_named(const char *name) {
    const size_t length = strcspn(name, ":");
    for (int index = 0; index < LENGTH_OF(solvers); index++)
        if (strncmp(solvers[index]->name, name, length) == 0 && !solvers[index]->name[length])
            return solvers[index];
    return NULL;
}

olaconv_status olaconv_solver_at(int index, olaconv_solver_info *info) {
    static const StructKind kind = {"info", "OLACONV_SOLVER_INFO_INIT",
                                    END_OF_FIELD(olaconv_solver_info, algorithm), sizeof *info};
    TRY(check_struct(&kind, info));
    if (index < 0 || index >= LENGTH_OF(solvers))
        return FAIL(OLACONV_ERROR_INVALID, "index is %d; there are %d solvers", index,
                    LENGTH_OF(solvers));
    const Solver *solver = solvers[index];
    const olaconv_solver_info ours = {.name = solver->name,
                                      .summary = solver->summary,
                                      .backend = solver->backend,
                                      .algorithm = solver->algorithm};
    write_struct(&kind, info, &ours);
    return OLACONV_OK;
}
