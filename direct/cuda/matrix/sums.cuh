// A warp's accumulators, and the main loop that feeds its tensor core.
//
// A window of staged rows, held in registers, slides down a *filter tile* of up to FILTER_TILE_ROWS
// filter rows. Each turn loads one row of samples and one fragment of taps, and multiplies the taps
// by the whole window. Taps are stored in the order of their use, and come from shared memory or
// through the L1 cache.
#ifndef OLACONV_DIRECT_CUDA_MATRIX_SUMS_CUH
#define OLACONV_DIRECT_CUDA_MATRIX_SUMS_CUH

#include "direct/cuda/matrix/tile.cuh"

template <Format FORMAT, int ROWS>
class MatrixSums {
  public:
    using T = SampleOf<FORMAT>;
    using Sum = SumOf<T>;
    static constexpr int TILES = warp_columns(FORMAT) / MATRIX_COLUMNS;

    // The middle index selects one of two tiles of 8 columns. Split floats have only one tile, and
    // use the second for the products that involve a low part.
    Sum sums[ROWS][2][FRAGMENT_WORDS];

    __device__ __forceinline__ explicit MatrixSums(const MatrixTile<T> &tile)
        : tile(tile), matrix(tile.matrix), toeplitz(matrix.toeplitz),
          row_bytes(matrix.row_bytes * static_cast<int>(tile.geometry.axis[Y].step)) {
        const int column_pixels = toeplitz.positions * static_cast<int>(tile.geometry.axis[X].step);
#pragma unroll
        for (int i = 0; i < TILES; i++) {
            const auto column = tile.column_at((tile.column_warp * TILES + i) * MATRIX_COLUMNS +
                                               tile.lane / COLUMN_CELLS);
            cell_at[i] =
                min(column.item, matrix.items - 1) * matrix.item_bytes +
                column.band * ROWS * row_bytes +
                (column.index * column_pixels + toeplitz.lead - toeplitz.lead_taps) *
                    pixel_bytes() +
                tile.lane % COLUMN_CELLS * (toeplitz.slices > 1 ? matrix.slice_bytes : CELL_BYTES);
        }
    }

    // Finds each warp's first fragment of taps. A barrier must come between this and start().
    __device__ __forceinline__ void find_taps() const {
        const MatrixFilter &filter = tile.arguments.filter;
        const int first_set = tile.first[CHANNEL] * toeplitz.positions / MATRIX_ROWS;
        const int sets = min(matrix.sets, toeplitz.sets - first_set);
        int tap_z = tile.part * matrix.part_stages;
        const int k_block = tile.arguments.plane_stages.take(tap_z) * matrix.stage_k_blocks;
        const char *first =
            tile.arguments.prepared + filter.matrices_at +
            ((int64_t{tile.group} * toeplitz.sets + first_set) * filter.set_matrices +
             (tap_z * toeplitz.k_blocks + k_block) * filter.k_block_matrices) *
                MATRIX_BYTES;
        if (matrix.holds_taps) {
            char *const held = shared_at<char>(matrix.at.taps);
            for_each_in_block(sets * static_cast<int>(filter.set_matrices) * WARP, [&](int i) {
                copy_async<VECTOR_BYTES>(held + i * VECTOR_BYTES, first + i * VECTOR_BYTES);
            });
            wait_for_copies();
            first = held;
        }
        if (tile.lane == 0)
            tile.block_state().first_taps[threadIdx.x / WARP] =
                first + min(tile.set, sets - 1) * filter.set_matrices * MATRIX_BYTES;
    }

    // Starts a tile. Integer sums begin with what undoes the input's zero point.
    __device__ __forceinline__ void start() {
        const auto thread = static_cast<unsigned>(unhoisted(thread_index()));
        taps = reinterpret_cast<const unsigned *>(tile.block_state().first_taps[thread / WARP]) +
               thread % WARP * FRAGMENT_WORDS;
        load_taps(next_taps);
        if (has_floats(FORMAT) && matrix.has_totals) {
#pragma unroll
            for (int row = 0; row < ROWS; row++)
                store_vectors(total_of(row), {0.0F, 0.0F, 0.0F, 0.0F});
        }
#pragma unroll
        for (int i = 0; i < FRAGMENT_WORDS; i++) {
            const Sum initial = FORMAT == BYTES ? tile.constants_of(i / 2).number : 0;
#pragma unroll
            for (auto &row : sums)
                row[0][i] = row[1][i] = initial;
        }
    }

    // Adds the cells in a buffer. Floats were divided by 2^exponent.
    __device__ __forceinline__ void add_stage(int buffer, int k_blocks, int exponent) {
        const auto height = static_cast<int>(tile.geometry.axis[Y].taps);
        const int phase_bytes = matrix.row_bytes * static_cast<int>(tile.geometry.axis[Y].dilation);
        __builtin_assume(toeplitz.steps > 0 && toeplitz.phases > 0);
        int terms = 0;
#pragma unroll 1
        for (int turn = 0; turn < k_blocks * toeplitz.tap_parts; turn++) {
            const int k_block_at =
                (turn >> (toeplitz.tap_parts - 1)) * toeplitz.slices * matrix.slice_bytes;
#pragma unroll 1
            for (int step = 0; step < toeplitz.steps; step++) {
                int phase_at = buffer + k_block_at + step * toeplitz.step_pixels * pixel_bytes();
#pragma unroll 1
                for (int phase = 0; phase < toeplitz.phases; phase++, phase_at += phase_bytes) {
                    int left = tile.arguments.phases.quotient(height - 1 - phase) + 1;
                    __builtin_assume(left > 0);
#pragma unroll 1
                    for (int at = phase_at; left > 0;
                         left -= FILTER_TILE_ROWS, at += FILTER_TILE_ROWS * row_bytes) {
                        terms += min(left, FILTER_TILE_ROWS);
                        if (has_floats(FORMAT) && terms > STEPS_IN_SUM) {
                            move_to_totals(exponent);
                            terms = min(left, FILTER_TILE_ROWS);
                        }
                        dispatch_filter_tile<1, FILTER_TILE_ROWS>(at, left);
                    }
                }
            }
        }
    }

    // Sums of floats move to shared memory before they grow long, and before the exponent changes.
    __device__ __forceinline__ void move_to_totals(int exponent) {
        if constexpr (has_floats(FORMAT)) {
            add_totals(exponent);
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                store_vectors(total_of(row), sums[row][0]);
                memset(sums[row], 0, sizeof sums[row]);
            }
        }
    }

    // Leaves the whole sums of floats, at their true scale, in the first tile.
    __device__ __forceinline__ void add_totals(int exponent) {
        if constexpr (has_floats(FORMAT)) {
            const Scale scales[] = {scale_of(0, exponent), scale_of(1, exponent)};
#pragma unroll
            for (auto &row : sums)
#pragma unroll
                for (int i = 0; i < FRAGMENT_WORDS; i++)
                    row[0][i] =
                        scales[i / 2](fmaf(row[1][i], power_of_two(-LOW_PART_EXPONENT), row[0][i]));
            if (!matrix.has_totals)
                return;
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                float total[FRAGMENT_WORDS];
                load_vectors(total, total_of(row));
#pragma unroll
                for (int i = 0; i < FRAGMENT_WORDS; i++)
                    sums[row][0][i] += total[i];
            }
        }
    }

    // Puts NaN for the whole sums that are below ChannelFacts::least_sum. Returns whether any was.
    __device__ __forceinline__ bool mark_small_sums() {
        bool has_marks = false;
        if constexpr (FORMAT == SPLIT_FLOATS || FORMAT == HALVES) {
#pragma unroll
            for (int half = 0; half < 2; half++) {
                float least = tile.constants_of(half).least_sum;
                if (least == 0)
                    continue;
                if constexpr (FORMAT == SPLIT_FLOATS) {
                    const int exponent = tile.block_state().highest_exponent;
                    least = exponent == EXPONENT_OF_ZEROS ? 0 : scale_of(half, exponent)(least);
                }
#pragma unroll
                for (auto &row : sums)
#pragma unroll
                    for (int i = 0; i < 2 * TILES; i++) {
                        float &sum = row[i / 2][2 * half + i % 2];
                        has_marks |= fabsf(sum) < least;
                        sum = fabsf(sum) < least ? NAN : sum;
                    }
            }
        }
        return has_marks;
    }

    // A non-finite sample reaches a whole column of a product, and a non-finite tap a whole row, so
    // one diagonal of the lane's 2 x 2 sums detects both. Floats test both diagonals, because their
    // totals can also overflow one at a time.
    __device__ __forceinline__ bool may_have_nan() const {
        float probe = 0;
        if constexpr (FORMAT != BYTES)
#pragma unroll
            for (const auto &row : sums) {
                probe = fmaf(row[0][0], row[0][3], probe);
                probe = fmaf(row[TILES - 1][1], row[TILES - 1][2], probe);
            }
        return !(fabsf(probe) < INFINITY);
    }

  private:
    static constexpr int CELL_BYTES = cell_samples(FORMAT) * sizeof(T);
    static constexpr int MATRICES = step_matrices(FORMAT);
    static constexpr Operands OPERANDS = FORMAT == BFLOATS ? Operands::BF16
                                         : FORMAT == BYTES ? Operands::I8
                                                           : Operands::F16;
    using Cells = unsigned[2][2]; // as the sums: of two columns, or the high and the low parts

    const MatrixTile<T> &tile;
    const Matrix &matrix;
    const Toeplitz &toeplitz;
    int row_bytes, cell_at[TILES];
    const unsigned *taps = nullptr;
    unsigned next_taps[FRAGMENT_WORDS];

    // Undoes the scaling of samples and taps. It has two factors, since it may itself be beyond a
    // float's range.
    struct Scale {
        float first, second;

        __device__ __forceinline__ float operator()(float sum) const {
            return sum * first * second;
        }
    };

    __device__ __forceinline__ Scale scale_of(int half, int exponent) const {
        const int whole = exponent + tile.constants_of(half).number;
        return {power_of_two(whole / 2), power_of_two(whole - whole / 2)};
    }

    __device__ __forceinline__ int pixel_bytes() const {
        return toeplitz.pixel_channels * sizeof(T);
    }

    __device__ __forceinline__ void load_taps(unsigned (&matrix_words)[FRAGMENT_WORDS]) {
        load_vectors(matrix_words, taps);
        taps += MATRIX_BYTES / sizeof *taps;
    }

    __device__ __forceinline__ void load_cells(Cells &cells, int at) const {
        constexpr int WORDS = FORMAT == SPLIT_FLOATS ? 4 : 2;
#pragma unroll
        for (int i = 0; i < TILES; i++) {
            const auto cell = *shared_at<Pack<unsigned, WORDS>>(at + cell_at[i]);
#pragma unroll
            for (int word = 0; word < WORDS; word++)
                cells[i + word / 2][word % 2] = cell.at[word];
        }
    }

    // Each height has its own unrolled loop, since a branch after each tap would hold up the next
    // loads. Split floats lack the registers for that, and do more work between branches anyway.
    template <int LEAST, int MOST>
    __device__ __forceinline__ void dispatch_filter_tile(int at, int count) {
        constexpr int MIDDLE = (LEAST + MOST) / 2;
        if constexpr (FORMAT == SPLIT_FLOATS)
            add_filter_tile(at, count);
        else if constexpr (LEAST == MOST)
            add_filter_tile(at, MOST);
        else if (count <= MIDDLE)
            dispatch_filter_tile<LEAST, MIDDLE>(at, count);
        else
            dispatch_filter_tile<MIDDLE + 1, MOST>(at, count);
    }

    __device__ __forceinline__ void add_filter_tile(int at, int count) {
        Cells window[ROWS + FILTER_TILE_ROWS - 1];
#pragma unroll
        for (int row = 0; row < ROWS - 1; row++)
            load_cells(window[row], at + row * row_bytes);
#pragma unroll
        for (int tap = 0; tap < FILTER_TILE_ROWS; tap++) {
            __syncwarp(); // keeps the loads from running further ahead than the registers allow
            load_cells(window[ROWS - 1 + tap], at + (ROWS - 1 + tap) * row_bytes);
            unsigned held[MATRICES][FRAGMENT_WORDS];
            memcpy(held[0], next_taps, sizeof next_taps);
            if constexpr (FORMAT == SPLIT_FLOATS)
                load_taps(held[1]);
            load_taps(next_taps);
#pragma unroll
            for (int row = 0; row < ROWS; row++)
#pragma unroll
                for (int i = 0; i < (FORMAT == ROUNDED_FLOATS ? 1 : 2); i++)
                    add_narrow_product<OPERANDS>(sums[row][i], held[0], window[row + tap][i]);
#pragma unroll
            for (int row = 0; row < (FORMAT == SPLIT_FLOATS ? ROWS : 0); row++)
                add_narrow_product<OPERANDS>(sums[row][1], held[MATRICES - 1],
                                             window[row + tap][0]);
            if (tap + 1 == count)
                break;
        }
    }

    __device__ __forceinline__ float *total_of(int row) const {
        return shared_at<float>(matrix.at.totals) +
               (row * static_cast<int>(blockDim.x) + unhoisted(thread_index())) * FRAGMENT_WORDS;
    }
};

#endif
