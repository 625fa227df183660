/* Seeded random problems, each on a random variant of the solver. */
#include "tests/support/generator.h"

#include <inttypes.h>

SOLVER_TEST(random, problems_match_the_reference) {
    const int64_t wanted = problem_limit(IS_BRIEF ? 24 : 120);
    const int64_t first_seed = setting("OLACONV_TEST_SEED", 1);
    int64_t accepted = 0;
    for (int64_t seed = first_seed; accepted < wanted; seed++) {
        cr_assert(seed - first_seed < 1000 * wanted, "%s took only %" PRId64 " problems",
                  solver->name, accepted);
        Trial trial;
        accepted += random_trial(&trial, solver, (uint64_t)seed) && trial_check(&trial);
    }
}
