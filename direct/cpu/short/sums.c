/* The sums of one short row of outputs, compiled for each instruction set and precision. A row of
 * taps is taken a *piece* at a time, and the pieces' sums are added in double precision. */
#include "direct/cpu/short/short.h"
#include "direct/cpu/taps.h"
#include "internal/cpu/vector.h"
#include "runtime/threads/workers.h"

/* Several running sums hide the latency of a multiply-add. */
enum { CHAINS = 4, LONGEST_PIECE = 8 * SUM_BLOCK, PIECES_BETWEEN_POLLS = 64 };
_Static_assert(LONGEST_PIECE <= CHAINS * LANES * SUM_BLOCK, "a lane would add too many products");

/* One part of a row of the input, or with no `data` a row of the fill value. */
typedef struct Row {
    const Real *data;
    Real fill;
} Row;

/* Points to `count` samples of the extended row, which are copied to `buffer` only if need be. */
static inline const Real *samples_of(const Geometry *geometry, Row row, int64_t first,
                                     int64_t count, Real *buffer) {
    const Axis *axis = &geometry->axis[X];
    const int64_t stride = axis->input_stride * part_count(geometry->sum_dtype);
    const int64_t begin = row.data ? smaller(larger(-first, 0), count) : count;
    const int64_t end = larger(smaller(axis->input - first, count), begin);
    if (stride == 1 && end - begin == count)
        return row.data + first;

    for (int64_t i = 0; i < count; i += LANES)
        store_vector(buffer + i, row.fill - (Vector){0});
    if (stride == 1 && end > begin)
        memcpy(buffer + begin, row.data + first + begin, (size_t)(end - begin) * sizeof(Real));
    else
        for (int64_t i = begin; i < end; i++)
            buffer[i] = row.data[(first + i) * stride];
    if (!row.data || geometry->boundary == OLACONV_BOUNDARY_CONSTANT)
        return buffer;
    for (int64_t border = 0; border < count - (end - begin); border++) {
        const int64_t i = border < begin ? border : border + end - begin;
        buffer[i] = row.data[extended_index(first + i, axis->input, geometry->boundary) * stride];
    }
    return buffer;
}

/* It computes whole vectors, so `sums` and `samples` have room for the outputs that round up. */
static inline void add_along_outputs(double *sums, int64_t outputs, const Real *samples,
                                     const Real *taps, int64_t count) {
    for (int64_t first = 0; first < outputs; first += LANES) {
        const Real *from = samples + first;
        Vector even = {0}, odd = {0};
        for (int64_t tap = 0; tap + 1 < count; tap += 2) {
            even += taps[tap] * load_vector(from + tap);
            odd += taps[tap + 1] * load_vector(from + tap + 1);
        }
        if (count % 2)
            even += taps[count - 1] * load_vector(from + count - 1);
        Real lanes[LANES];
        store_vector(lanes, even + odd);
        for (int lane = 0; lane < LANES; lane++)
            sums[first + lane] += lanes[lane];
    }
}

static inline double inner_product(const Real *samples, const Real *taps, int64_t count) {
    Vector chains[CHAINS] = {0};
    int64_t tap = 0;
    for (; tap + (int64_t)CHAINS * LANES <= count; tap += (int64_t)CHAINS * LANES) {
        UNROLLED
        for (int64_t chain = 0; chain < CHAINS; chain++)
            chains[chain] += load_vector(taps + tap + chain * LANES) *
                             load_vector(samples + tap + chain * LANES);
    }
    for (; tap + LANES <= count; tap += LANES)
        chains[0] += load_vector(taps + tap) * load_vector(samples + tap);
    const Vector total = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    double sum = 0;
    for (int lane = 0; lane < LANES; lane++)
        sum += total[lane];
    for (; tap < count; tap++)
        sum += (double)taps[tap] * samples[tap];
    return sum;
}

static Row row_at(const Job *job, const SumRun *run, int64_t input, int64_t part, int64_t tap_z,
                  int64_t tap_y) {
    const Geometry *geometry = job->geometry;
    const int64_t z = sample_index(geometry, Z, run->first[Z], tap_z);
    const int64_t y = sample_index(geometry, Y, run->first[Y], tap_y);
    Row row = {NULL, (Real)geometry->fill[part]};
    if (z < 0 || y < 0)
        return row;
    const int64_t offset = run->item * geometry->input_batch_stride +
                           input * geometry->input_channel_stride +
                           z * geometry->axis[Z].input_stride + y * geometry->axis[Y].input_stride;
    row.data = (const Real *)job->input + offset * part_count(geometry->sum_dtype) + part;
    return row;
}

/* The sums of one run of outputs, as they grow. Short rows gather in a *block* first, so that the
 * totals take few additions. */
typedef struct Summing {
    const Job *job;
    int64_t outputs, first_sample, pieces;
    const Real *taps; /* those of the next row */
    double *totals, *block;
    int64_t block_terms;
} Summing;

static inline void clear_sums(double *sums, int64_t count) {
    for (int64_t first = 0; first < count; first += LANES)
        memset(sums + first, 0, LANES * sizeof *sums);
}

static inline void close_block(Summing *summing) {
    for (int64_t i = 0; i < summing->outputs; i++)
        summing->totals[i] += summing->block[i];
    clear_sums(summing->block, summing->outputs);
    summing->block_terms = 0;
}

/* False if the call is cancelled. */
SPECIALISED bool add_row(Summing *summing, Row row, Along along) {
    const Geometry *geometry = summing->job->geometry;
    const int64_t length = geometry->axis[X].taps, outputs = summing->outputs;
    const int64_t piece = along == ALONG_OUTPUTS ? SUM_BLOCK : LONGEST_PIECE;
    const int64_t width = along == ALONG_OUTPUTS ? round_up(outputs, LANES) : outputs;
    Real buffer[LONGEST_PIECE + RUN_RESULTS];
    for (int64_t first = 0; first < length; first += piece) {
        if (++summing->pieces % PIECES_BETWEEN_POLLS == 0 &&
            !workers_poll(summing->job->workers, 0))
            return false;
        const int64_t count = smaller(piece, length - first);
        if (summing->block_terms > 0 && summing->block_terms + count > SUM_BLOCK)
            close_block(summing);
        summing->block_terms += count;
        const Real *taps = summing->taps + first;
        const Real *samples =
            samples_of(geometry, row, summing->first_sample + first, count + width - 1, buffer);
        if (along == ALONG_OUTPUTS)
            add_along_outputs(summing->block, outputs, samples, taps, count);
        else
            for (int64_t i = 0; i < outputs; i++)
                summing->block[i] += inner_product(samples + i, taps, count);
    }
    summing->taps += length;
    return true;
}

/* The terms go in the order of direct/cpu/taps.h. */
SPECIALISED void read_sums(const Job *job, const SumRun *run, double *sums, Along along) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = geometry->axis;
    const int64_t inputs = geometry->input_channels;
    const int64_t first_input = run->channel / geometry->output_channels * inputs;
    const int64_t first_part = first_input_part(geometry, run->part);
    const bool is_one_block = term_count(geometry) <= SUM_BLOCK;
    double block[RUN_RESULTS];
    Summing summing = {
        .job = job,
        .outputs = run->count,
        .first_sample = run->first[X] - axis[X].pad,
        .taps = (const Real *)job->filter + first_tap(geometry, run->channel, run->part),
        .totals = sums,
        .block = is_one_block ? sums : block,
    };
    clear_sums(sums, run->count);
    if (!is_one_block)
        clear_sums(block, run->count);
    for (int64_t part = first_part; part < first_part + part_count(geometry->tap_dtype); part++)
        for (int64_t input = first_input; input < first_input + inputs; input++)
            for (int64_t z = 0; z < axis[Z].taps; z++)
                for (int64_t y = 0; y < axis[Y].taps; y++)
                    if (!add_row(&summing, row_at(job, run, input, part, z, y), along))
                        return;
    if (!is_one_block)
        close_block(&summing);
}

static void read_along_outputs(const Job *job, const SumRun *run, double *sums) {
    read_sums(job, run, sums, ALONG_OUTPUTS);
}

static void read_along_taps(const Job *job, const SumRun *run, double *sums) {
    read_sums(job, run, sums, ALONG_TAPS);
}

const ShortKernels IN_THIS_BUILD(short_kernels) = {
    {[ALONG_OUTPUTS] = read_along_outputs, [ALONG_TAPS] = read_along_taps}};
