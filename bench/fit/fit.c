/* Robust least squares by Gauss-Newton steps. The unknowns are the constants' logarithms, which
 * keeps the constants positive, and a residual is the logarithm of an estimate over its time. */
#include "bench/fit/fit.h"

#include "bench/common/report.h"
#include "bench/common/statistics.h"

#include <math.h>
#include <string.h>

enum { N = CONSTANT_COUNT, MAX_STEPS = 30, MAX_HALVINGS = 6 };

/* An error that all of a problem's candidates share changes no pick, so this much is forgiven. */
static const double SHARED_ERROR_FORGIVEN = 0.7;
/* A residual beyond this counts for less, so that what no model describes does not bend the rest.
 */
static const double OUTLIER = 0.25;
/* What it costs to move a constant by a factor of e. One that no sample needs stays as it is. */
static const double PRIOR = 0.03;
static const double NUDGE = 1e-4, LONGEST_STEP = 1, CONVERGED = 1e-3;

typedef struct Fit {
    const SampleSet *sets;
    int count;
    const Constants *start;
    const bool *is_free;
} Fit;

typedef struct Residual {
    double value;
    double slope[N]; /* by each unknown */
} Residual;

/* The normal equations: matrix * step = right. */
typedef struct Equations {
    double matrix[N][N], right[N];
} Equations;

static double fastest_seconds(const SampleSet *set) {
    double fastest = INFINITY;
    for (int index = 0; index < set->count; index++)
        fastest = fmin(fastest, set->samples[index].seconds);
    return fastest;
}

static double log_error(const SampleSet *set, const Sample *sample, const Constants *constants) {
    return log(sample_estimate(set, sample, constants) / sample->seconds);
}

static Residual raw_residual(const SampleSet *set, const Sample *sample, Constants constants,
                             const bool *needs_slope) {
    Residual residual = {.value = log_error(set, sample, &constants)};
    for (int i = 0; needs_slope && i < N; i++) {
        if (!needs_slope[i])
            continue;
        const double value = constants.value[i];
        constants.value[i] *= exp(NUDGE);
        residual.slope[i] = (log_error(set, sample, &constants) - residual.value) / NUDGE;
        constants.value[i] = value;
    }
    return residual;
}

static void add_scaled(Residual *sum, const Residual *term, double factor) {
    sum->value += factor * term->value;
    for (int i = 0; i < N; i++)
        sum->slope[i] += factor * term->slope[i];
}

static void add_equation(Equations *equations, const Residual *residual, double weight) {
    for (int i = 0; i < N; i++) {
        const double factor = weight * residual->slope[i];
        equations->right[i] -= factor * residual->value;
        for (int j = 0; factor != 0 && j < N; j++)
            equations->matrix[i][j] += factor * residual->slope[j];
    }
}

/* Cauchy's loss over one problem. The nearer a sample is to the fastest, the more it weighs. */
static double set_loss(const Fit *fit, const SampleSet *set, const Constants *constants,
                       Equations *equations) {
    Residual *residuals = resize(NULL, set->count, sizeof *residuals), sum = {0};
    const double fastest = fastest_seconds(set);
    double total_weight = 0, loss = 0;
    for (int index = 0; index < set->count; index++) {
        const Sample *sample = &set->samples[index];
        residuals[index] = raw_residual(set, sample, *constants, equations ? fit->is_free : NULL);
        add_scaled(&sum, &residuals[index], fastest / sample->seconds);
        total_weight += fastest / sample->seconds;
    }
    for (int index = 0; index < set->count; index++) {
        Residual *residual = &residuals[index];
        add_scaled(residual, &sum, -SHARED_ERROR_FORGIVEN / total_weight);
        const double weight = fastest / set->samples[index].seconds;
        const double excess = pow(residual->value / OUTLIER, 2);
        loss += weight * OUTLIER * OUTLIER * log1p(excess);
        if (equations)
            add_equation(equations, residual, weight / (1 + excess));
    }
    free(residuals);
    return loss;
}

/* With `equations`, it also sets those of the next step. */
static double total_loss(const Fit *fit, const Constants *constants, Equations *equations) {
    double loss = 0;
    if (equations)
        memset(equations, 0, sizeof *equations);
    for (int i = 0; i < N; i++) {
        const double moved = log(constants->value[i] / fit->start->value[i]);
        loss += PRIOR * moved * moved;
        if (equations) {
            equations->matrix[i][i] = PRIOR;
            equations->right[i] = -PRIOR * moved;
        }
    }
    for (int index = 0; index < fit->count; index++)
        loss += set_loss(fit, &fit->sets[index], constants, equations);
    return loss;
}

/* Leaves the step in `right`. The matrix is positive definite, so it needs no pivoting. */
static void solve(Equations *equations) {
    for (int pivot = 0; pivot < N; pivot++) {
        for (int row = 0; row < N; row++) {
            if (row == pivot)
                continue;
            const double factor = equations->matrix[row][pivot] / equations->matrix[pivot][pivot];
            for (int column = pivot; column < N; column++)
                equations->matrix[row][column] -= factor * equations->matrix[pivot][column];
            equations->right[row] -= factor * equations->right[pivot];
        }
    }
    for (int i = 0; i < N; i++)
        equations->right[i] /= equations->matrix[i][i];
}

/* No kernel moves fewer than the least bytes. On a card with bandwidth to spare, a fit could say so
 * to make up for other errors, and would then mislead the planner on any other card. */
static double least_value(int index) {
    return strstr(constant_row(index).name, "memory_cost") ? 0.95 : 0;
}

/* Takes the longest part of the step that lowers the loss, and returns the loss after it. */
static double take_step(const Fit *fit, Constants *constants, const double step[N], double loss) {
    for (int halvings = 0; halvings <= MAX_HALVINGS; halvings++) {
        Constants next = *constants;
        for (int i = 0; i < N; i++) {
            const double moved = fmax(-LONGEST_STEP, fmin(ldexp(step[i], -halvings), LONGEST_STEP));
            next.value[i] = fmax(next.value[i] * exp(moved), least_value(i));
        }
        const double next_loss = total_loss(fit, &next, NULL);
        if (next_loss < loss) {
            *constants = next;
            return next_loss;
        }
    }
    return loss;
}

Constants fit_constants(const SampleSet *sets, int count, const Constants *start,
                        const bool is_free[CONSTANT_COUNT]) {
    const Fit fit = {sets, count, start, is_free};
    Equations *equations = resize(NULL, 1, sizeof *equations);
    Constants constants = *start;
    for (int steps = 0; steps < MAX_STEPS; steps++) {
        const double loss = total_loss(&fit, &constants, equations);
        solve(equations);
        if (take_step(&fit, &constants, equations->right, loss) >= (1 - CONVERGED) * loss)
            break;
    }
    free(equations);
    return rounded_constants(&constants);
}

Regret regret_of(const SampleSet *sets, int count, const Constants *constants) {
    double logarithms = 0, worst = 1;
    for (const SampleSet *set = sets; set < sets + count; set++) {
        const double ratio = sample_picked(set, constants)->seconds / fastest_seconds(set);
        logarithms += log(ratio);
        worst = fmax(worst, ratio);
    }
    return (Regret){exp(logarithms / count), worst};
}

double typical_error(const SampleSet *sets, int count, const Constants *constants,
                     const char *solver) {
    double *errors = NULL;
    int found = 0;
    for (const SampleSet *set = sets; set < sets + count; set++) {
        errors = resize(errors, found + set->count, sizeof *errors);
        for (const Sample *sample = set->samples; sample < set->samples + set->count; sample++)
            if (strcmp(sample->solver, solver) == 0)
                errors[found++] = fabs(log_error(set, sample, constants));
    }
    const double typical = found ? exp(median(errors, found)) : NAN;
    free(errors);
    return typical;
}
