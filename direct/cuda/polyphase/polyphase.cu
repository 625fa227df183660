// Filters signals with any upsampling and step. No gap is stored and no skipped output is computed.
//
// A block folds its samples into columns in shared memory, as polyphase.h describes. A thread then
// sums a run of one phase's outputs, so that a tap that it loads serves RUN products. A long step
// leaves few outputs for a tile's samples, so several threads may share the lines of a run.
#include "direct/cuda/line_sums.cuh"
#include "direct/cuda/polyphase/tile.cuh"
#include "direct/cuda/sums_epilogue.h"
#include "internal/cuda/tensors.cuh"

struct Item {
    int lane, phase, share, run;

    template <class T>
    __device__ __forceinline__ Item(const PolyphaseArguments<T> &filter, int number)
        : lane(filter.lanes.take(number)), phase(filter.phases.take(number)),
          share(filter.shares.take(number)), run(number * filter.plan.item_runs) {}
};

template <bool HOLDS_TAPS, class T>
static __device__ __forceinline__ Lines<T> lines_of(const PolyphaseArguments<T> &filter,
                                                    const Tile<T> &tile, const Item &item) {
    const Polyphase &plan = filter.plan;
    const int column = filter.upsampling.quotient(rounded_place(&plan, &filter.along, item.phase));
    const T *const taps =
        HOLDS_TAPS ? shared_at<T>(0) + plan.taps_at : tile.prepared_taps(tile.lane_at(item.lane));
    return {.samples = shared_at<T>(0) + item.run * plan.run_pitch +
                       ((column + item.share) * plan.lanes + item.lane) * plan.slot_pitch,
            .taps = taps + (item.share * plan.phases + item.phase) * VECTOR_LENGTH<T>,
            .count = filter.shares.quotient(plan.lines - 1 - item.share) + 1,
            .line_pitch = plan.shares * plan.lanes * plan.slot_pitch * int{sizeof(T)},
            .run_pitch = plan.run_pitch * int{sizeof(T)},
            .tap_pitch = plan.shares * plan.phases * VECTOR_BYTES};
}

// Zeros pad all lines to one length. They matter only to a sum that is not finite.
template <class T>
static __device__ __forceinline__ void sum_run(T (&sums)[RUN], const PolyphaseArguments<T> &filter,
                                               const Lines<T> &lines, int item_number) {
    const Polyphase &plan = filter.plan;
    clear(sums);
    add_lines<RUN + 1>(sums, lines, plan.line);
    if (are_finite(sums))
        return;
    const Item item(filter, unhoisted(item_number));
    const PhaseStart start = phase_start(&plan, &filter.along, item.phase);
    clear(sums);
    add_chosen_taps(sums, lines, plan.line, [&](int number, int index, T tap) {
        return tap_in_line(&plan, &filter.along, start, item.share + number * plan.shares, index) <
                   filter.along.taps &&
               !(filter.skips_zero_taps && tap == 0);
    });
}

// Adds every share's sums to the first's, in order.
template <class T>
static __device__ __forceinline__ void add_shares(const PolyphaseArguments<T> &filter) {
    constexpr int LENGTH = VECTOR_LENGTH<T>, VECTORS = RUN / LENGTH;
    const Polyphase &plan = filter.plan;
    const int share_pitch = plan.phases * plan.lanes * plan.slot_pitch;
    for_each_in_block(plan.runs * plan.phases * plan.lanes * VECTORS, [&](int number) {
        int run = number / VECTORS;
        const int output = filter.outputs_in_period.take(run);
        T *const first = shared_at<T>((run * plan.shares * share_pitch + output * plan.slot_pitch) *
                                          int{sizeof(T)} +
                                      number % VECTORS * VECTOR_BYTES);
        T total[LENGTH] = {};
#pragma unroll 4
        for (int share = 0; share < plan.shares; share++) {
            T sums[LENGTH];
            load_vectors(sums, first + share * share_pitch);
#pragma unroll
            for (int i = 0; i < LENGTH; i++)
                total[i] += sums[i];
        }
        store_vectors(first, total);
    });
}

// Adds the shares up and deals the sums out again, so that neighbouring threads have neighbouring
// outputs. A thread then has one period in every `runs`, from `first_period` on, if that is fewer.
template <class T>
static __device__ __forceinline__ void gather(T (&sums)[RUN], const PolyphaseArguments<T> &filter) {
    const Polyphase &plan = filter.plan;
    __syncthreads();
    if (thread_index() < filter.items)
        store_vectors(shared_at<T>(0) + thread_index() * plan.slot_pitch, sums);
    __syncthreads();
    if (plan.shares > 1) {
        add_shares(filter);
        __syncthreads();
    }
    int first_period = unhoisted(thread_index());
    const T *const own =
        shared_at<T>(0) + filter.outputs_in_period.take(first_period) * plan.slot_pitch;
    const int run_pitch = plan.shares * plan.phases * plan.lanes * plan.slot_pitch;
    if (first_period < plan.runs)
        for_each_in_run([&](int i) {
            const auto period = static_cast<unsigned>(first_period + i * plan.runs);
            sums[i] = own[period + period / RUN * (run_pitch - RUN)];
        });
}

// Worked out for each run, so that no register holds it while the run is summed.
template <class T>
static __device__ __forceinline__ int bias_index(const PolyphaseArguments<T> &filter,
                                                 int item_number) {
    const Tile<T> tile(filter);
    const Lane lane = tile.lane_at(Item(filter, unhoisted(item_number)).lane);
    return (tile.channel_of(lane) << filter.is_complex_data) + lane.part;
}

// With `gathers`, there is a thread for each item, and an item has one run.
template <class T, bool HOLDS_TAPS>
static __global__ void __launch_bounds__(polyphase_threads(sizeof(T)), 1)
    filter_by_phase(const __grid_constant__ PolyphaseArguments<T> filter) {
    const Polyphase &plan = filter.plan;
    wait_for_previous_kernel();
    Tile<T>(filter).template stage<HOLDS_TAPS>();
    wait_for_copies();
    __syncthreads();
#pragma unroll 1
    for (int turn = thread_index(); turn < max(filter.items, plan.threads); turn += plan.threads) {
        const Tile<T> tile(filter); // again, which is cheaper than registers to keep it in
        const int number = min(turn, filter.items - 1);
        const Item item(filter, number);
        Lines<T> lines = lines_of<HOLDS_TAPS>(filter, tile, item);
        const int first_period =
            plan.gathers ? item.run * plan.shares + item.share : item.run * RUN;
        Outputs outputs = tile.outputs_of(tile.lane_at(item.lane), item.phase, first_period,
                                          plan.gathers ? plan.runs : 1);
        if (turn >= filter.items || (plan.gathers && first_period >= plan.runs))
            outputs.count = 0;
        int runs = plan.item_runs;
#pragma unroll 1
        do {
            T sums[RUN];
            sum_run(sums, filter, lines, number);
            if (plan.gathers)
                gather(sums, filter);
            if (filter.epilogue.has_effect)
                filter.epilogue.apply(sums, bias_index(filter, number));
            outputs.store(filter.storer, sums);
            lines.samples += plan.run_pitch;
        } while (--runs > 0);
    }
}

template <class T>
static __global__ void pack_phases(const __grid_constant__ Polyphase plan, Axis along,
                                   Weights<T> weights, T *taps, int64_t count) {
    wait_for_previous_kernel();
    constexpr int LENGTH = VECTOR_LENGTH<T>;
    for (int64_t place = first_in_grid(); place < count; place += grid_stride()) {
        int64_t channel = place, rest = take_digit(channel, plan.channel_slots);
        const auto take = [&](int radix) { return static_cast<int>(take_digit(rest, radix)); };
        const int element = take(LENGTH), phase = take(plan.phases), share = take(plan.shares);
        const int index = tap_in_slot(&plan.line, take(plan.line.vectors) * LENGTH + element);
        const int line = static_cast<int>(rest) * plan.shares + share;
        const int64_t tap =
            tap_in_line(&plan, &along, phase_start(&plan, &along, phase), line, index);
        taps[place] = index >= 0 && tap < along.taps
                          ? weights.at(channel, 0, plan.along == Z ? tap : 0,
                                       plan.along == Y ? tap : 0, plan.along == X ? tap : 0)
                          : 0;
    }
}

template <class T>
static olaconv_status prepare_as(const FilterJob &job) {
    const auto plan = parameters_of<Polyphase>(job.candidate);
    const int64_t count = job.geometry->groups * plan.channel_slots;
    return launch(pack_phases<T>, starting_early(strided_grid(count)), job.stream, plan,
                  job.geometry->axis[plan.along], Weights<T>(job), static_cast<T *>(job.prepared),
                  count);
}

static olaconv_status prepare_filter(const FilterJob *job) {
    return is_double(job->geometry->sum_dtype) ? prepare_as<double>(*job) : prepare_as<float>(*job);
}

template <class T>
static olaconv_status run_as(const Job &job) {
    const PolyphaseArguments<T> filter(job, *job.geometry);
    const Polyphase &plan = filter.plan;
    return launch(plan.taps_at ? filter_by_phase<T, true> : filter_by_phase<T, false>,
                  {plan.blocks, plan.threads, plan.shared_bytes, true}, job.stream, filter);
}

static olaconv_status run(const Job *job) {
    return is_double(job->geometry->sum_dtype) ? run_as<double>(*job) : run_as<float>(*job);
}

extern "C" const Solver cuda_polyphase_solver = {
    .name = "cuda-polyphase",
    .summary = "signals of any type, with upsampling or a step, a phase at a time",
    .backend = OLACONV_BACKEND_CUDA,
    .algorithm = OLACONV_ALGORITHM_DIRECT,
    .takes = suits_sums_epilogue,
    .propose = propose_polyphase,
    .price = price_polyphase,
    .create = nullptr,
    .create_filter = nullptr,
    .destroy = nullptr,
    .prepare_filter = prepare_filter,
    .run = run,
    .features = FEATURE_MIXED_TYPES | FEATURE_UPSAMPLING | FEATURE_SKIPPED_TERMS |
                FEATURE_SMOOTH_ACTIVATION,
};
