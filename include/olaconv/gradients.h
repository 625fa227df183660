/* The gradients of a problem's input, filter and bias, for training. docs/training.md explains
 * them.
 *
 * Given dy, the gradient of a loss with respect to the output, they are its gradients with respect
 * to the other three. For complex data that is d/d(real) + i d/d(imaginary), as in PyTorch. They
 * keep the accuracy promise, and a plan gives the same bits on every run. */
#ifndef OLACONV_GRADIENTS_H
#define OLACONV_GRADIENTS_H

#include "olaconv.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Which gradients are wanted, and how they lie in memory. Each has the type and the shape of the
 * problem's tensor of the same name, and any strides. */
typedef struct olaconv_gradients {
    uint64_t struct_size;
    olaconv_tensor output; /* dy, whose strides may be zero; a rank of 0 means problem.output */
    olaconv_tensor input;  /* a rank of 0 if it is not wanted */
    olaconv_tensor filter; /* the same. A separable filter gets the gradient of each of its taps */
    int64_t bias;          /* 1 if it is wanted: one element for each channel, of the sums' type */
} olaconv_gradients;
#define OLACONV_GRADIENTS_INIT OLACONV_SIZED(olaconv_gradients)

/* All are in problem.memory. What no wanted gradient needs may be NULL. An activation or pooling
 * needs the input and the weights, since the sums before it are computed again. */
typedef struct olaconv_gradient_data {
    uint64_t struct_size;
    const void *input;              /* for the filter's gradient */
    const olaconv_weights *weights; /* for the input's */
    const void *output_gradient;
    /* These are overwritten, and must overlap nothing else. */
    void *input_gradient;
    void *filter_gradient;
    void *bias_gradient;
} olaconv_gradient_data;
#define OLACONV_GRADIENT_DATA_INIT OLACONV_SIZED(olaconv_gradient_data)

/* Plans, executes and cleans up, as olaconv_convolve does. */
OLACONV_API olaconv_status olaconv_backward(const olaconv_problem *problem,
                                            const olaconv_gradients *gradients,
                                            const olaconv_options *options,
                                            const olaconv_gradient_data *data);

typedef struct olaconv_gradient_plan olaconv_gradient_plan;

/* Takes any problem with floating-point types and no missing data. Host memory runs on the CPU.
 * options.solver binds the gradient that it can solve: the input's, or if its name ends in
 * "-gradient", the filter's. On failure *plan is NULL. */
OLACONV_API olaconv_status olaconv_gradient_plan_create(olaconv_gradient_plan **plan,
                                                        const olaconv_problem *problem,
                                                        const olaconv_gradients *gradients,
                                                        const olaconv_options *options);

/* Accepts NULL. Work that uses the plan must have finished. */
OLACONV_API void olaconv_gradient_plan_destroy(olaconv_gradient_plan *plan);

/* As olaconv_plan_workspace_size. The workspace also holds the prepared filter. */
OLACONV_API size_t olaconv_gradient_plan_workspace_size(const olaconv_gradient_plan *plan);

/* As olaconv_plan_describe, for each gradient in turn. */
OLACONV_API size_t olaconv_gradient_plan_describe(const olaconv_gradient_plan *plan, char *text,
                                                  size_t capacity);

/* The candidates for the filter's gradient, as olaconv_plan_candidate gives a plan's. */
OLACONV_API int olaconv_gradient_plan_candidate_count(const olaconv_gradient_plan *plan);
OLACONV_API olaconv_status olaconv_gradient_plan_candidate(const olaconv_gradient_plan *plan,
                                                           int index, olaconv_candidate *candidate);

/* As olaconv_execute, but it reads the weights anew each time. With device memory, a plan serves
 * one thread and one stream at a time. */
OLACONV_API olaconv_status olaconv_gradient_execute(const olaconv_gradient_plan *plan,
                                                    const olaconv_gradient_data *data,
                                                    void *workspace, size_t workspace_size,
                                                    struct CUstream_st *stream);

/* The solvers of filter gradients, as olaconv_solver_at gives the others. */
OLACONV_API int olaconv_gradient_solver_count(void);
OLACONV_API olaconv_status olaconv_gradient_solver_at(int index, olaconv_solver_info *info);

#ifdef __cplusplus
}
#endif

#endif
