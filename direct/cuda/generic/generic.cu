// Direct convolution with one thread for each result, straight from global memory. It takes every
// problem and needs no workspace. It has no tiles and is slow: each product costs two loads.
//
//     input   x0 x1 x2 x3 x4 ..
//             [thread 0]            -> y0
//                [thread 1]         -> y1
#include "direct/cuda/plain_taps.cuh"
#include "internal/cuda/direct_sum.cuh"
#include "internal/gpu_constants.h"
#include "internal/gpu_cost.h"

template <class T, class Tap>
static __global__ void correlate(const __grid_constant__ Numbering numbering,
                                 const __grid_constant__ DirectSum<T, Tap> direct_sum) {
    numbering.for_each([&](const OutputIndex &place) { direct_sum.write_result(place); });
}

static void price(const Request *request, Candidate *candidate) {
    const GenericConstants *fitted = &request->constants->generic;
    const Geometry *geometry = request->geometry;
    const DeviceFacts *facts = request->facts;
    const auto products = static_cast<double>(geometry->input_channels * tap_count(geometry));
    const double slots =
        fitted->slots_per_product +
        operations_per_product(geometry) * arithmetic_slots(facts, geometry->sum_dtype);
    const double all_threads =
        issue_seconds(facts, pooled_sums(geometry) * (fitted->slots_per_output + products * slots));
    const double one_thread = products * fitted->cycles_per_product / facts->cycles_per_second;
    candidate->seconds = LAUNCH_SECONDS + overlapped(fmax(all_threads, one_thread),
                                                     memory_seconds(facts, least_bytes(geometry)));
}

static const char *propose(const Request *request) {
    const Geometry *geometry = request->geometry;
    Candidate candidate = {};
    candidate.filter_bytes =
        channel_pair_count(geometry) * tap_count(geometry) * element_bytes(geometry->tap_dtype);
    price(request, &candidate);
    request->offer(request, &candidate);
    return nullptr;
}

static olaconv_status prepare_filter(const FilterJob *job) {
    return with_sum_type(job->geometry->tap_dtype, [&](auto tap) {
        return prepare_plain_taps(*job, static_cast<decltype(tap) *>(job->prepared));
    });
}

static olaconv_status run(const Job *job) {
    const auto run_as = [&]<class T, class Tap>(T, Tap) {
        return launch(correlate<T, Tap>, strided_grid(result_count(job->geometry)), job->stream,
                      Numbering(*job->geometry),
                      DirectSum<T, Tap>(*job, static_cast<const Tap *>(job->filter)));
    };
    return job->geometry->quantisation.is_present
               ? run_as(int8_t{}, F32{})
               : with_input_and_tap_types(*job->geometry, run_as);
}

extern "C" const Solver cuda_generic_solver = {
    .name = "cuda-generic",
    .summary = "one thread an output; takes every problem",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = takes_everything,
    .propose = propose,
    .price = price,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
};
