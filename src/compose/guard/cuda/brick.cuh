// A warp's view of a brick. Its outputs lie in 256 *positions*, row by row. Each 32 positions are a
// *run*, and a lane has one position of every run.
#ifndef OLACONV_SRC_COMPOSE_GUARD_CUDA_BRICK_CUH
#define OLACONV_SRC_COMPOSE_GUARD_CUDA_BRICK_CUH

#include "src/compose/guard/cuda/state.cuh"

// A *mark* is a NaN with bits of its own. If a result has them too, it is only computed again.
constexpr uint16_t HALF_MARK = 0x7fe5; // a NaN in f16 and in bf16
constexpr unsigned FLOAT_MARK = 0x7fe5c0de;
constexpr long long DOUBLE_MARK = 0x7ffe5c0de0000000;

template <class T>
static __device__ __forceinline__ T mark() {
    if constexpr (IS_SAME<T, Half>)
        return {HALF_MARK};
    else if constexpr (IS_SAME<RealOf<T>, float>)
        return with_parts(T{}, [](float) { return __uint_as_float(FLOAT_MARK); });
    else
        return with_parts(T{}, [](double) { return __longlong_as_double(DOUBLE_MARK); });
}

template <class T>
static __device__ __forceinline__ bool is_mark(T stored) {
    if constexpr (IS_SAME<T, Half>)
        return stored.bits == HALF_MARK;
    else if constexpr (IS_SAME<RealOf<T>, float>)
        return __float_as_uint(as_complex(stored).re) == FLOAT_MARK;
    else
        return __double_as_longlong(as_complex(stored).re) == DOUBLE_MARK;
}

struct Position {
    int y, x;
};

template <class T, class Tap>
class Brick : public Region {
  public:
    int block;
    unsigned own_runs; // a bit for each run in which this lane's position holds an output

    __device__ __forceinline__ Brick(const Guarded<T, Tap> &guard, int number)
        : block(number), guard(guard) {
        int place[AXES];
        guard.bricks.take(block, place);
        Region::operator=(guard.region_of(guard.blocks, block));
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            const int before = place[axis] * guard.bricks.size[axis];
            first[axis] += before;
            size[axis] = min(guard.bricks.size[axis], size[axis] - before);
        }
        origin = guard.result_offset(*this);

        const Position own = position_at(lane_index());
        const int last_run = guard.run_advance[X] > 0
                                 ? (size[X] - 1 - own.x) >> WARP_BITS
                                 : (size[Y] - 1 - own.y) >> (WARP_BITS - guard.brick_width_bits);
        own_runs = size[Z] > 0 && own.y < size[Y] && own.x < size[X] ? (2U << last_run) - 1 : 0;
    }

    // The last blocks of a map may end before some of their bricks.
    __device__ __forceinline__ bool is_empty() const {
        return min(size[Z], min(size[Y], size[X])) <= 0;
    }

    __device__ __forceinline__ Position position_at(int number) const {
        return {number >> guard.brick_width_bits, number & (guard.bricks.size[X] - 1)};
    }

    __device__ __forceinline__ T &result_at(Position position) const {
        return guard.sink.data[offset_of(position)];
    }

    // Calls `visit` with each of some runs, and this lane's result there.
    template <class Visit>
    __device__ __forceinline__ void for_each_result(unsigned runs, Visit visit) const {
        T *result = guard.sink.data + offset_of(position_at(lane_index()));
#pragma unroll
        for (int run = 0; run < BRICK_RUNS; run++, result += guard.run_stride) {
            result = settled(result);
            if (runs >> run & 1)
                visit(run, *result);
        }
    }

    __device__ __forceinline__ void load(T (&results)[BRICK_RUNS], unsigned runs) const {
        for_each_result(runs, [&](int run, const T &result) { results[run] = result; });
    }

    // Those of some runs in which this lane's result is marked.
    __device__ __forceinline__ unsigned find_marks(unsigned runs) const {
        T results[BRICK_RUNS] = {};
        load(results, runs);
        unsigned marks = 0;
#pragma unroll
        for (int run = 0; run < BRICK_RUNS; run++)
            marks |= unsigned{is_mark(results[run])} << run;
        return marks;
    }

  private:
    const Guarded<T, Tap> &guard;
    int64_t origin;

    __device__ __forceinline__ int64_t offset_of(Position position) const {
        return origin + position.y * guard.sink.stride[Y] + position.x * guard.sink.stride[X];
    }
};

// Some positions of a brick, packed in shared memory so that the lanes can share them out evenly.
class PositionList {
  public:
    static constexpr int BYTES_PER_WARP = BRICK_OUTPUTS;
    int count = 0;

    // Each lane gives a bit for each run in which its position is to be listed.
    __device__ __forceinline__ PositionList(unsigned runs, int shared_offset)
        : positions(shared_at<uint8_t>(shared_offset + warp_index() * BYTES_PER_WARP)) {
        __syncwarp();
#pragma unroll
        for (int run = 0; run < BRICK_RUNS; run++) {
            const unsigned lanes = __ballot_sync(ALL_LANES, runs >> run & 1);
            if (runs >> run & 1)
                positions[count + __popc(lanes & ((1U << lane_index()) - 1))] =
                    static_cast<uint8_t>(run * WARP + lane_index());
            count += __popc(lanes);
        }
        __syncwarp();
    }

    __device__ __forceinline__ int operator[](int index) const { return positions[index]; }

  private:
    uint8_t *positions;
};

#endif
