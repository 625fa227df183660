/* olaconv: convolution in one to three dimensions, on a GPU or a CPU.
 *
 * Along each spatial axis, summed over a group's input channels:
 *
 *     y[i] = sum over j of  extended(x)[i * step + j * dilation - pad_before] * w[j]
 *
 * With upsampling, the extended input's samples are first moved apart, and the places between them
 * add nothing. An optional epilogue follows: a bias, then an activation, then pooling.
 *
 * Structs that start with `struct_size` must be initialised with their OLACONV_*_INIT macro. They
 * grow only at the end, and zero in any field means its default. Fields are 32 or 64 bits wide so
 * that no struct has padding. No function prints, exits or aborts, and a call that refuses its
 * arguments has written nothing. */
#ifndef OLACONV_OLACONV_H
#define OLACONV_OLACONV_H

#include <stddef.h>
#include <stdint.h>

#define OLACONV_VERSION_MAJOR 0
#define OLACONV_VERSION_MINOR 1
#define OLACONV_VERSION_PATCH 0

#if defined(__GNUC__)
#define OLACONV_API __attribute__((visibility("default")))
#else
#define OLACONV_API
#endif

/* Sets struct_size and zeroes the rest, without a missing-initialiser warning in C or C++. */
#ifdef __cplusplus
extern "C++" template <class Struct>
inline Struct olaconv_sized() {
    Struct value = Struct();
    value.struct_size = sizeof value;
    return value;
}
#define OLACONV_SIZED(type) olaconv_sized<type>()
extern "C" {
#else
#define OLACONV_SIZED(type) {.struct_size = sizeof(type)}
#endif

/* ---- Status ---- */

typedef enum olaconv_status {
    OLACONV_OK = 0,
    OLACONV_ERROR_INVALID = 1,       /* an argument breaks a rule */
    OLACONV_ERROR_UNSUPPORTED = 2,   /* valid, but beyond this release or the permitted solvers */
    OLACONV_ERROR_UNAVAILABLE = 3,   /* the GPU, driver, cuFFT or instruction set is missing */
    OLACONV_ERROR_OUT_OF_MEMORY = 4, /* on the host or the device */
    OLACONV_ERROR_DEVICE = 5,        /* CUDA or cuFFT reported a failure */
    OLACONV_ERROR_MISMATCH = 6,      /* olaconv_verify found the output wrong */
    OLACONV_ERROR_FILE = 7,          /* a file cannot be read or written */
    OLACONV_ERROR_CANCELLED = 8,     /* options.progress asked the call to stop */
} olaconv_status;

/* The cause of this thread's latest failure; never NULL. The next call may overwrite the text. */
OLACONV_API const char *olaconv_last_error(void);

/* The loaded library's version, as "major.minor.patch". */
OLACONV_API const char *olaconv_version(void);

/* ---- Tensors ---- */

/* A complex element is two reals, the real part first. */
typedef enum olaconv_dtype {
    OLACONV_F32 = 1,
    OLACONV_F64 = 2,
    OLACONV_C64 = 3,
    OLACONV_C128 = 4,
    OLACONV_F16 = 5, /* sums of these two are kept in float32, and rounded once */
    OLACONV_BF16 = 6,
    OLACONV_I8 = 7, /* a quantised filter, or samples; under such a filter they are quantised too */
    OLACONV_E4M3 = 8, /* a quantised filter: 8-bit floats up to 448, with no infinity */
    OLACONV_I4 = 9,   /* a packed, quantised filter: two to a byte, the low four bits first */
    OLACONV_U8 = 10,
    OLACONV_U16 = 11,
    OLACONV_I16 = 12,
} olaconv_dtype;

#define OLACONV_MAX_RANK 5
#define OLACONV_MAX_AXES 3 /* spatial axes */

/* Data is [batch, channel, 1 to 3 spatial axes] and a filter is [out_channel, in_channel / groups,
 * taps...]. Strides count elements and may be negative or, except in an output, zero. The pointer
 * that goes with a tensor is that of element [0, 0, ...]. */
typedef struct olaconv_tensor {
    int32_t dtype; /* olaconv_dtype */
    int32_t rank;  /* 3 to 5 */
    int64_t shape[OLACONV_MAX_RANK];
    int64_t stride[OLACONV_MAX_RANK];
} olaconv_tensor;

/* A tensor without gaps, its last axis fastest. A bad rank or shape is reported where it
 * is used. */
OLACONV_API olaconv_tensor olaconv_packed(olaconv_dtype dtype, int rank, const int64_t *shape);

/* The bytes from a tensor's lowest element to the end of its highest; 0 if empty or invalid. */
OLACONV_API size_t olaconv_tensor_bytes(const olaconv_tensor *tensor);

/* ---- Problems ---- */

typedef enum olaconv_operation {
    OLACONV_CONVOLVE = 1,  /* reverses the filter, as in signal processing */
    OLACONV_CORRELATE = 2, /* does not, as in neural networks */
} olaconv_operation;

/* How the input "abcd" is extended. */
typedef enum olaconv_boundary {
    OLACONV_BOUNDARY_CONSTANT = 0,  /* 00 abcd 00, or problem.fill */
    OLACONV_BOUNDARY_NEAREST = 1,   /* aa abcd dd */
    OLACONV_BOUNDARY_SYMMETRIC = 2, /* ba abcd dc */
    OLACONV_BOUNDARY_MIRROR = 3,    /* cb abcd cb */
    OLACONV_BOUNDARY_WRAP = 4,      /* cd abcd ab */
} olaconv_boundary;

/* Where the input, the weights and the output all are. */
typedef enum olaconv_memory {
    OLACONV_MEMORY_HOST = 0,
    OLACONV_MEMORY_DEVICE = 1,
} olaconv_memory;

/* A NaN stays, and so does +infinity. The last three make NaN of -infinity, as in PyTorch. */
typedef enum olaconv_activation {
    OLACONV_ACTIVATION_NONE = 0,
    OLACONV_ACTIVATION_RELU = 1,      /* max(y, 0) */
    OLACONV_ACTIVATION_SILU = 2,      /* y / (1 + exp(-y)) */
    OLACONV_ACTIVATION_GELU = 3,      /* y (1 + erf(y / sqrt(2))) / 2 */
    OLACONV_ACTIVATION_GELU_TANH = 4, /* y (1 + tanh(sqrt(2 / pi) (y + 0.044715 y^3))) / 2 */
} olaconv_activation;

/* Windows are whole: what is left over at the end of an axis is dropped. A window that holds a NaN
 * gives NaN. */
typedef enum olaconv_pooling {
    OLACONV_POOLING_NONE = 0,
    OLACONV_POOLING_MAX = 1,
    OLACONV_POOLING_AVERAGE = 2,
} olaconv_pooling;

/* How a result becomes an integer output. Either way a NaN becomes 0. */
typedef enum olaconv_rounding {
    OLACONV_ROUNDING_NEAREST = 0, /* ties to even, and saturates */
    /* As scipy.ndimage casts: drops the fraction, and wraps round. But a result within rounding
     * error of a whole number is that number. */
    OLACONV_ROUNDING_TRUNCATE = 1,
} olaconv_rounding;

/* Which samples are missing. With any but the first, each sum leaves those out and is divided by
 * the sum of the taps that remain. Where that is 0, as when none remain, it is NaN. */
typedef enum olaconv_missing {
    OLACONV_MISSING_NONE = 0,
    OLACONV_MISSING_NAN = 1,
    OLACONV_MISSING_VALUE = 2, /* NaN, and those that equal problem.missing_value */
} olaconv_missing;

/* The per-axis arrays are indexed by spatial axis: [0] goes with shape[2]. */
typedef struct olaconv_problem {
    uint32_t struct_size;
    int32_t operation; /* olaconv_operation; there is no default */
    olaconv_tensor input;
    olaconv_tensor filter;                /* docs/api.md lists the types that go together */
    olaconv_tensor output;                /* after pooling */
    int64_t groups;                       /* 0 means 1 */
    int64_t step[OLACONV_MAX_AXES];       /* 0 means 1 */
    int64_t dilation[OLACONV_MAX_AXES];   /* 0 means 1 */
    int64_t pad_before[OLACONV_MAX_AXES]; /* a negative pad crops */
    int64_t pad_after[OLACONV_MAX_AXES];
    double fill;           /* the value outside the input, for OLACONV_BOUNDARY_CONSTANT */
    double fill_imaginary; /* complex data only */
    int32_t boundary;      /* olaconv_boundary */
    int32_t conjugate;     /* 1 conjugates the filter */
    int64_t memory;        /* olaconv_memory */

    int64_t has_bias;                      /* 1 adds weights.bias */
    int32_t activation;                    /* olaconv_activation */
    int32_t pooling;                       /* olaconv_pooling */
    int64_t pool_window[OLACONV_MAX_AXES]; /* 0 means 1 */
    int64_t pool_step[OLACONV_MAX_AXES];   /* 0 means the window */

    /* A quantised sample q stands for input_scale * (q - input_zero_point). */
    double input_scale; /* 0 means 1 */
    int64_t input_zero_point;

    /* 1 leaves taps that are exactly zero out of the sum, so that a NaN or an infinity under one
     * does not reach the output, as in scipy.ndimage. It implies OLACONV_NON_FINITE_CONTAIN. */
    int64_t skip_zero_taps;
    /* 1 leaves the zeros outside the input out of the sum, so that a tap that is a NaN or an
     * infinity reaches only the outputs where it meets a sample, as in numpy.convolve. It needs the
     * constant boundary with a fill of 0, and implies OLACONV_NON_FINITE_CONTAIN. With host memory
     * it runs only on the CPU. */
    int64_t skip_padding;

    /* Sample k stands at place k * upsampling, so n samples span (n - 1) * upsampling + 1 places.
     * Steps, dilations and pads count places. */
    int64_t upsampling[OLACONV_MAX_AXES]; /* 0 means 1 */
    /* 1 says that the filter is the outer product of a factor for each spatial axis. `filter` still
     * has the whole shape, but its strides are not used: for each pair of channels in turn,
     * weights.values has the factors one after another, that of shape[2] first. */
    int64_t separable;
    int32_t rounding;     /* olaconv_rounding */
    int32_t missing;      /* olaconv_missing; a fill value may be missing too */
    double missing_value; /* as the input's type holds it */

    /* 1 says that the filter is [in_channel, out_channel / groups, taps...], so that a transposed
     * convolution reads the weights of the layer that it is the transpose of. */
    int64_t transposed;

    /* 0 for the type of the sums. With float sums it may be OLACONV_F16 or OLACONV_BF16. */
    int64_t bias_dtype;
} olaconv_problem;
#define OLACONV_PROBLEM_INIT OLACONV_SIZED(olaconv_problem)

/* The pads for a filter that spans E = dilation * (taps - 1) + 1 samples. */
typedef enum olaconv_mode {
    OLACONV_FULL = 1,   /* E - 1 before and after */
    OLACONV_VALID = 2,  /* none; the filter must fit inside the input */
    OLACONV_SAME = 3,   /* E / 2 before and (E - 1) / 2 after, as scipy.signal */
    OLACONV_CAUSAL = 4, /* E - 1 before */
} olaconv_mode;

/* Fills the pads and a packed problem->output. Set groups, step, dilation, upsampling and pooling
 * first. The output gets the input's type, which may be changed afterwards. For quantised input it
 * is f32, unless output.dtype is f16 or bf16. */
OLACONV_API olaconv_status olaconv_set_mode(olaconv_problem *problem, olaconv_mode mode);

/* Fills a packed problem->output for the pads that the problem already has. */
OLACONV_API olaconv_status olaconv_set_output(olaconv_problem *problem);

/* States the *transposed convolution*, which takes `problem`'s output to its input's shape. It
 * reads the same weights, the other way round and conjugated; steps and upsampling change places.
 * A bias and an activation may be added afterwards. `problem` must have zeros outside its input,
 * and no pooling or missing data. */
OLACONV_API olaconv_status olaconv_transpose(olaconv_problem *transposed,
                                             const olaconv_problem *problem);

/* All are in problem.memory. The bias and the scales have one element for each output channel. */
typedef struct olaconv_weights {
    uint64_t struct_size;
    const void *values; /* laid out as problem.filter says */
    /* If problem.has_bias: of problem.bias_dtype, or else of the type of the sums, which have
     * double precision if the filter has, and otherwise single. For quantised input it is int32, in
     * units of problem.input_scale times the channel's scale. */
    const void *bias;
    const float *scales; /* if the filter is quantised: a tap is its value times its scale */
} olaconv_weights;
#define OLACONV_WEIGHTS_INIT OLACONV_SIZED(olaconv_weights)

/* ---- Separable filters ---- */

/* Sets *is_separable to 1 if every tap is the product of a factor for each axis, to within the
 * rounding of such products, and otherwise to 0. If so, `factors` are the weights.values for
 * problem.separable, and are whole numbers if the taps are; if not, they hold anything. Takes host
 * memory, and finds only finite f32 and f64 filters separable. olaconv_convolve does this itself.
 */
OLACONV_API olaconv_status olaconv_separate(const olaconv_tensor *filter, const void *values,
                                            void *factors, int *is_separable);

/* ---- Quantised filters ---- */

/* Both take host memory. `filter` is the f32, f16 or bf16 tensor that goes with `values`.
 * `quantised` is packed, has the same shape, and has the type OLACONV_I8, _E4M3 or _I4. */

/* Symmetric: each output channel's largest magnitude becomes 127, 448 or 7, and the rest round to
 * the nearest value. A channel of zeros gets the scale 1. NaN and infinity are refused.
 * olaconv_tensor_bytes of the packed tensor gives the size of `quantised`. */
OLACONV_API olaconv_status olaconv_quantise(const olaconv_tensor *filter, const void *values,
                                            olaconv_dtype dtype, void *quantised, float *scales);

/* Writes each quantised value times its channel's scale. */
OLACONV_API olaconv_status olaconv_restore(const olaconv_tensor *filter, void *values,
                                           olaconv_dtype dtype, const void *quantised,
                                           const float *scales);

/* ---- Options ---- */

/* With host memory, AUTO keeps on the CPU what it expects to finish there before the copies to a
 * GPU would, and then does not start CUDA. */
typedef enum olaconv_backend {
    OLACONV_BACKEND_AUTO = 0,
    OLACONV_BACKEND_CPU = 1,
    OLACONV_BACKEND_CUDA = 2,
} olaconv_backend;

/* Both keep the accuracy promise of docs/accuracy.md, so this choice is one of speed. */
typedef enum olaconv_algorithm {
    OLACONV_ALGORITHM_AUTO = 0,
    OLACONV_ALGORITHM_DIRECT = 1,
    OLACONV_ALGORITHM_FFT = 2,
} olaconv_algorithm;

/* How products of float32 and half operands may be taken. Sums of int8 input are exact. */
typedef enum olaconv_precision {
    OLACONV_PRECISION_DEFAULT = 0, /* float32 accuracy; on tensor cores, by split products */
    OLACONV_PRECISION_STRICT = 1,  /* plain float32 arithmetic only */
    OLACONV_PRECISION_FAST = 2,    /* operands may be rounded to 11 bits; to 8 on bf16 data */
} olaconv_precision;

/* The CPU backend's vector instructions. Results differ between them in the last bits. */
typedef enum olaconv_instructions {
    OLACONV_INSTRUCTIONS_AUTO = 0, /* the widest that the processor has */
    OLACONV_INSTRUCTIONS_PORTABLE = 1,
    OLACONV_INSTRUCTIONS_AVX2 = 2,
    OLACONV_INSTRUCTIONS_AVX512 = 3,
} olaconv_instructions;

/* Where a NaN or an infinity in the input, the fill value or the filter may go. */
typedef enum olaconv_non_finite {
    OLACONV_NON_FINITE_DEFAULT = 0, /* as the next */
    OLACONV_NON_FINITE_CONTAIN = 1, /* to exactly the outputs that the definition gives */
    /* Asks for a bare FFT, which spreads them, and its rounding errors, over its block. */
    OLACONV_NON_FINITE_MAY_SPREAD = 2,
} olaconv_non_finite;

/* How the planner finds the fastest candidate. */
typedef enum olaconv_effort {
    OLACONV_EFFORT_ESTIMATE = 0, /* by a cost model, so that it always finds the same one */
    OLACONV_EFFORT_MEASURE = 1,  /* by timing the likely ones, on scratch memory of its own */
} olaconv_effort;

/* How many executions follow each preparation of the filter. */
typedef enum olaconv_filter_use {
    OLACONV_FILTER_USE_DEFAULT = 0, /* once in olaconv_convolve, and many in a plan */
    OLACONV_FILTER_USE_ONCE = 1,    /* so preparing it counts as much as executing */
    OLACONV_FILTER_USE_MANY = 2,
} olaconv_filter_use;

/* Whether OLACONV_BACKEND_AUTO may start CUDA for a problem in host memory. A process that has
 * started CUDA forks children that cannot use a GPU. */
typedef enum olaconv_cuda_start {
    OLACONV_CUDA_START_IF_FASTER = 0,
    OLACONV_CUDA_START_NEVER = 1, /* it takes a GPU only if the program is already using one */
} olaconv_cuda_start;

/* Called about every 50 ms during a call that works on host memory, on the thread that made the
 * call. `fraction` rises from 0 to 1; planning and preparing a filter report 0, and a call that
 * ends sooner reports nothing. Any result but 0 stops the call with OLACONV_ERROR_CANCELLED, and
 * leaves its output partly written. The callback must not fork, or use the plan that is running. */
typedef int (*olaconv_progress)(void *context, double fraction);

typedef struct olaconv_wisdom olaconv_wisdom; /* wisdom.h */

/* For options.device: the GPU with this CUDA ordinal. Naming one forces the CUDA backend. The
 * offset lets a bare ordinal be refused, where it would otherwise name the wrong GPU. */
#define OLACONV_DEVICE(ordinal) (0x10000 + (ordinal))

/* For options.workspace_limit: no workspace at all. */
#define OLACONV_WORKSPACE_NONE (-1)

/* A forced backend, algorithm or solver runs or fails; it never falls back. */
typedef struct olaconv_options {
    uint32_t struct_size;
    int32_t backend;         /* olaconv_backend */
    int32_t algorithm;       /* olaconv_algorithm */
    int32_t device;          /* 0 for the thread's current GPU, or OLACONV_DEVICE(ordinal) */
    int64_t workspace_limit; /* in bytes; 0 for a quarter of the device's memory */
    const char *solver;      /* NULL, a solver's name, or a candidate's name */
    int64_t precision;       /* olaconv_precision */
    int32_t threads;         /* the most for work on the host; 0 for olaconv_default_threads */
    int32_t instructions;    /* olaconv_instructions */
    /* In bytes, or 0: for a plan, its workspace and one filter together. Host arrays pass through
     * the GPU in chunks that fit. */
    int64_t device_memory_limit;
    int64_t non_finite;     /* olaconv_non_finite */
    int32_t effort;         /* olaconv_effort */
    int32_t filter_use;     /* olaconv_filter_use */
    olaconv_wisdom *wisdom; /* NULL, or findings that a plan follows, and that measuring adds to */
    int64_t cuda_start;     /* olaconv_cuda_start */
    /* NULL, or a callback. A plan, its filters and a stream keep it and its context. */
    olaconv_progress progress;
    void *progress_context;
} olaconv_options;
#define OLACONV_OPTIONS_INIT OLACONV_SIZED(olaconv_options)

/* ---- Threads ---- */

/* The most threads that a call from this thread uses if options.threads is 0: the least of the
 * processors in its affinity mask, the cgroup's CPU quota and the thread limit. */
OLACONV_API int olaconv_default_threads(void);

/* Sets that limit for the whole process, existing plans included. With 0, as at the start, it is
 * OMP_NUM_THREADS if that is set. */
OLACONV_API olaconv_status olaconv_set_thread_limit(int threads);

/* ---- One call ---- */

/* Plans, prepares the filter, executes and cleans up; returns when the output is complete. With
 * device memory it uses the default stream. `options` may be NULL, here and everywhere. */
OLACONV_API olaconv_status olaconv_convolve(const olaconv_problem *problem,
                                            const olaconv_options *options, const void *input,
                                            const olaconv_weights *weights, void *output);

/* ---- Repeated work ---- */

typedef struct olaconv_plan olaconv_plan;
typedef struct olaconv_filter olaconv_filter;
struct CUstream_st; /* cudaStream_t points to this; NULL is the default stream */

/* Chooses a solver. The plan keeps no pointer to its arguments. On failure *plan is NULL. */
OLACONV_API olaconv_status olaconv_plan_create(olaconv_plan **plan, const olaconv_problem *problem,
                                               const olaconv_options *options);

/* Accepts NULL. Work that uses the plan must have finished. */
OLACONV_API void olaconv_plan_destroy(olaconv_plan *plan);

/* The device memory, aligned to 16 bytes, that olaconv_execute needs; 0 with host memory. */
OLACONV_API size_t olaconv_plan_workspace_size(const olaconv_plan *plan);

/* The bytes that a filter prepared for this plan will take, in the memory of its backend. */
OLACONV_API size_t olaconv_plan_filter_size(const olaconv_plan *plan);

/* Says what was chosen and why not the others. As snprintf does, it writes at most `capacity`
 * bytes, ends them with a zero, and returns the whole text's length. */
OLACONV_API size_t olaconv_plan_describe(const olaconv_plan *plan, char *text, size_t capacity);

/* Puts the weights in the form that the plan's solver reads: a spectrum, or packed taps. The filter
 * may outlive the plan, and serves any plan with the same filter layout; naming this plan's
 * candidate in options.solver keeps the layout at another batch size, unless host arrays go
 * through a GPU. With device memory the weights are read in `stream`'s order; with host memory
 * `stream` is ignored. On failure *filter is NULL. */
OLACONV_API olaconv_status olaconv_filter_create(olaconv_filter **filter, const olaconv_plan *plan,
                                                 const olaconv_weights *weights,
                                                 struct CUstream_st *stream);

/* Replaces the values, bias and scales, without allocating. No other thread may be using the
 * filter. If this is cancelled, the filter is refused until an update succeeds. */
OLACONV_API olaconv_status olaconv_filter_update(olaconv_filter *filter,
                                                 const olaconv_weights *weights,
                                                 struct CUstream_st *stream);

/* Accepts NULL. Work that uses the filter must have finished. */
OLACONV_API void olaconv_filter_destroy(olaconv_filter *filter);

/* With device memory: enqueues the work on `stream`, never allocates or synchronises, and can be
 * captured in a CUDA graph. With host memory: returns when the output is complete, ignores the
 * workspace, and does not wait for `stream`, so the input must be there already. Threads may share
 * a plan and a filter, given their own outputs and workspaces; with host memory they take turns. */
OLACONV_API olaconv_status olaconv_execute(const olaconv_plan *plan, const olaconv_filter *filter,
                                           const void *input, void *output, void *workspace,
                                           size_t workspace_size, struct CUstream_st *stream);

/* ---- CUDA graphs ---- */

/* A graph that captured an execution uses the plan, the filter and the workspace each time that it
 * runs. These two let a program that does not own the graph keep them for long enough. */

/* A number that is unique to the capture in progress on `stream`, or 0 if there is none. */
OLACONV_API uint64_t olaconv_capture_id(struct CUstream_st *stream);

/* Calls `release` once the graph that `stream` is capturing can no longer run: when it, its copies
 * and its executables have all been destroyed and have finished. That call comes from a thread of
 * CUDA's, and must not wait, call CUDA or destroy a plan; it can leave word for another thread. */
OLACONV_API olaconv_status olaconv_on_graph_release(struct CUstream_st *stream,
                                                    void (*release)(void *context), void *context);

/* ---- Pinned memory ---- */

/* Host memory that a GPU copies fastest; without a GPU it is ordinary memory. Any other pinned
 * memory, such as cudaMallocHost's, serves as well. On failure, and for 0 bytes, *memory
 * is NULL. */
OLACONV_API olaconv_status olaconv_pinned_allocate(void **memory, size_t bytes);

/* Accepts NULL. */
OLACONV_API void olaconv_pinned_free(void *memory);

/* ---- Looking inside ---- */

/* A solver with its tile or block sizes. The strings live as long as the plan. */
typedef struct olaconv_candidate {
    uint64_t struct_size;
    const char *solver;       /* the solver's name */
    const char *name;         /* "solver" or "solver:variant"; variants may change in a release */
    int32_t backend;          /* olaconv_backend */
    int32_t algorithm;        /* olaconv_algorithm */
    double estimated_seconds; /* the cost model's figure for one execution, without transfers */
    uint64_t workspace_size;  /* bytes, whether the caller or the plan holds them */
    uint64_t filter_size;     /* bytes in a prepared filter */
} olaconv_candidate;
#define OLACONV_CANDIDATE_INIT OLACONV_SIZED(olaconv_candidate)

/* The candidates that a plan was chosen from, best first: index 0 is the one that runs. */
OLACONV_API int olaconv_plan_candidate_count(const olaconv_plan *plan);
OLACONV_API olaconv_status olaconv_plan_candidate(const olaconv_plan *plan, int index,
                                                  olaconv_candidate *candidate);

/* The strings are constants. */
typedef struct olaconv_solver_info {
    uint64_t struct_size;
    const char *name;
    const char *summary;
    int32_t backend;   /* olaconv_backend */
    int32_t algorithm; /* olaconv_algorithm */
} olaconv_solver_info;
#define OLACONV_SOLVER_INFO_INIT OLACONV_SIZED(olaconv_solver_info)

/* The solvers in this build, whether or not this machine can run them. */
OLACONV_API int olaconv_solver_count(void);
OLACONV_API olaconv_status olaconv_solver_at(int index, olaconv_solver_info *info);

/* OLACONV_OK if the backend can run here; otherwise olaconv_last_error says why not. */
OLACONV_API olaconv_status olaconv_backend_check(olaconv_backend backend);

#ifdef __cplusplus
}
#endif

#endif
