/* Marks mostly lie in thin bands, along the edges of dark areas. So where samples are real and
 * adjacent, only the vectors that hold marks are summed, straight from the input. The repair's
 * kernel takes all else, a whole run at a time, and whatever here comes out not finite. */
#include "src/compose/guard/direct_sums.h"

#include "direct/cpu/taps.h"
#include "internal/cpu/lanes.h"
#include "internal/cpu/real_bits.h"
#include "internal/guard.h"
#include "internal/repair.h"
#include "src/compose/repair_cpu.h"

extern const RepairKernels IN_THIS_BUILD(repair_kernels);

/* A *span* is up to WIDEST vectors of neighbouring outputs. Each *piece* of a row's taps has sums
 * of its own, which are then added exactly, so that the result meets an FFT's bounds too. */
enum { WIDEST = 4, PIECE_TAPS = 64 };

/* For a tap and a vector, in a span and in the repair's kernel; and for a span's row. */
static const double SPAN_CYCLES = 1.2, REPAIR_CYCLES = 1.6, ROW_CYCLES = 35;

/* A tap that is not finite spoils even the outputs that the solver took for zeros. */
static bool is_all_spoilt(const Job *job, const SumRun *run) {
    return ((const RepairScope *)job->repair)[run->channel] == REPAIR_ALL;
}

static bool takes_spans(const Job *job, const SumRun *run) {
    const Axis *axis = &job->geometry->axis[X];
    return !is_complex(job->geometry->sum_dtype) && axis->step == 1 && axis->dilation == 1 &&
           axis->input_stride == 1 && !is_all_spoilt(job, run);
}

static Real *outputs_of(const Job *job, const SumRun *run) {
    return (Real *)job->output +
           run_offset(job->geometry, run) * part_count(job->geometry->sum_dtype);
}

static int64_t output_stride(const Job *job) {
    return job->geometry->axis[X].output_stride * part_count(job->geometry->sum_dtype);
}

static inline bool holds_mark(const Real *outputs) {
    return any_lane((Mask)load_vector(outputs) == MARK_BITS);
}

/* The index of the first mark from `index` on, or `count`. */
static int64_t next_mark(const Real *outputs, int64_t stride, int64_t index, int64_t count) {
    while (stride == 1 && index + LANES <= count && !holds_mark(outputs + index))
        index += LANES;
    while (index < count && !is_mark(outputs[index * stride]))
        index++;
    return index;
}

/* The count up to the last mark, or 0. */
static int64_t end_of_marks(const Real *outputs, int64_t stride, int64_t count) {
    while (stride == 1 && count >= LANES && !holds_mark(outputs + count - LANES))
        count -= LANES;
    while (count > 0 && !is_mark(outputs[(count - 1) * stride]))
        count--;
    return count;
}

static SumRun without_first(SumRun run, int64_t count) {
    run.first[X] += count;
    run.count -= count;
    return run;
}

/* From a run's first mark to its last. */
static SumRun marked_part(const Job *job, SumRun run) {
    const Real *outputs = outputs_of(job, &run);
    if (is_all_spoilt(job, &run))
        return run;
    run.count = end_of_marks(outputs, output_stride(job), run.count);
    return without_first(run, next_mark(outputs, output_stride(job), 0, run.count));
}

/* Takes the first span off a marked part, and leaves the rest of it starting with a mark. */
static SumRun take_span(const Job *job, SumRun *marked) {
    const Real *outputs = outputs_of(job, marked);
    const int64_t most = smaller(marked->count, (int64_t)WIDEST * LANES);
    SumRun span = *marked;
    span.count = end_of_marks(outputs, output_stride(job), most);
    *marked = without_first(*marked, next_mark(outputs, output_stride(job), most, marked->count));
    return span;
}

static TapRange taps_needed(const Geometry *geometry, const SumRun *run, int along) {
    const Axis *axis = &geometry->axis[along];
    const int64_t last = run->first[along] + (along == X ? run->count - 1 : 0);
    return has_zeros_outside(geometry) && axis->taps > 1
               ? taps_inside(axis, run->first[along], last)
               : (TapRange){0, axis->taps};
}

static double cycles(const Job *job, SumRun run) {
    const Geometry *geometry = job->geometry;
    run = marked_part(job, run);
    if (run.count == 0)
        return 0;
    double taps[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        const TapRange needed = taps_needed(geometry, &run, axis);
        taps[axis] = (double)larger(needed.end - needed.begin, 1);
    }
    double in_row = 0;
    if (takes_spans(job, &run)) {
        while (run.count > 0)
            in_row += ROW_CYCLES +
                      SPAN_CYCLES * taps[X] * (double)divide_up(take_span(job, &run).count, LANES);
    } else {
        const double copying = geometry->axis[X].step > 1 ? 4.0 * RUN_RESULTS : 0;
        const int64_t vectors = round_up(run.count, RUN_RESULTS / 2) / LANES;
        in_row = taps[X] * (REPAIR_CYCLES * (double)vectors + copying);
    }
    return in_row * taps[Z] * taps[Y] *
           (double)(geometry->input_channels * operations_per_product(geometry));
}

/* `count` samples of an extended row from `first` on. `row` is NULL if it is all the fill value. */
static inline const Real *samples_at(const Geometry *geometry, const Real *row, int64_t first,
                                     int64_t count, Real *copy) {
    const int64_t length = geometry->axis[X].input;
    if (row && first >= 0 && first + count <= length)
        return row + first;
    const int64_t begin = row ? smaller(larger(-first, 0), count) : count;
    const int64_t end = larger(smaller(length - first, count), begin);
    if (begin < end)
        memcpy(copy + begin, row + first + begin, (size_t)(end - begin) * sizeof *copy);
    for (int64_t i = begin > 0 ? 0 : end; i < count; i = i + 1 == begin ? end : i + 1) {
        const int64_t x = row ? extended_index(first + i, length, geometry->boundary) : -1;
        copy[i] = x < 0 ? (Real)geometry->fill[0] : row[x];
    }
    return copy;
}

typedef struct Totals {
    Vector rounded[WIDEST], lost[WIDEST];
} Totals;

/* Taps take turns at several sets of sums, so that a multiply-add need not wait for the last. */
SPECIALISED void add_piece(Totals *totals, int width, const Real *samples, const Real *taps,
                           int64_t count) {
    enum { MOST_SETS = 4 };
    const int sets = width > 2 ? 2 : MOST_SETS;
    Vector sums[MOST_SETS][WIDEST] = {0};
    int64_t j = 0;
    for (; j + sets <= count; j += sets) {
        UNROLLED for (int set = 0; set < sets; set++) {
            UNROLLED for (int i = 0; i < width; i++) {
                sums[set][i] += load_vector(samples + j + set + i * LANES) * taps[j + set];
            }
        }
    }
    for (; j < count; j++) {
        UNROLLED for (int i = 0; i < width; i++) {
            sums[0][i] += load_vector(samples + j + i * LANES) * taps[j];
        }
    }
    UNROLLED for (int i = 0; i < width; i++) {
        Vector piece = sums[0][i];
        UNROLLED for (int set = 1; set < sets; set++) piece += sums[set][i];
        /* Knuth's two-sum. */
        const Vector before = totals->rounded[i], after = before + piece, added = after - before;
        totals->rounded[i] = after;
        totals->lost[i] += (before - (after - added)) + (piece - added);
    }
}

SPECIALISED void sum_span(const Job *job, const SumRun *span, int width, Totals *totals) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = geometry->axis;
    const TapRange planes = taps_needed(geometry, span, Z), rows = taps_needed(geometry, span, Y);
    const TapRange across = taps_needed(geometry, span, X);
    const int64_t first_input =
        span->channel / geometry->output_channels * geometry->input_channels;
    const Real *filter = (const Real *)job->filter + first_tap(geometry, span->channel, 0);
    Real copy[WIDEST * LANES + PIECE_TAPS];
    for (int64_t input = 0; input < geometry->input_channels; input++) {
        const Real *map = (const Real *)job->input + span->item * geometry->input_batch_stride +
                          (first_input + input) * geometry->input_channel_stride;
        for (int64_t tap_z = planes.begin; tap_z < planes.end; tap_z++) {
            const int64_t z = sample_index(geometry, Z, span->first[Z], tap_z);
            for (int64_t tap_y = rows.begin; tap_y < rows.end; tap_y++) {
                const int64_t y = sample_index(geometry, Y, span->first[Y], tap_y);
                const Real *row = z < 0 || y < 0
                                      ? NULL
                                      : map + z * axis[Z].input_stride + y * axis[Y].input_stride;
                const Real *taps =
                    filter + ((input * axis[Z].taps + tap_z) * axis[Y].taps + tap_y) * axis[X].taps;
                for (int64_t tap = across.begin; tap < across.end; tap += PIECE_TAPS) {
                    const int64_t count = smaller(PIECE_TAPS, across.end - tap);
                    add_piece(totals, width,
                              samples_at(geometry, row, span->first[X] + tap - axis[X].pad,
                                         width * LANES + count - 1, copy),
                              taps + tap, count);
                }
            }
        }
    }
}

static void replace_in_span(const Job *job, SumRun span) {
    _Static_assert(WIDEST == 4, "each width has a loop of its own");
    Totals totals = {0};
    switch (divide_up(span.count, LANES)) {
    case 1:
        sum_span(job, &span, 1, &totals);
        break;
    case 2:
        sum_span(job, &span, 2, &totals);
        break;
    case 3:
        sum_span(job, &span, 3, &totals);
        break;
    default:
        sum_span(job, &span, 4, &totals);
    }
    Real sums[WIDEST * LANES], *outputs = outputs_of(job, &span);
    for (int64_t i = 0; i < WIDEST; i++)
        store_vector(sums + i * LANES, totals.rounded[i] + totals.lost[i]);
    for (int64_t i = 0; i < span.count; i++)
        if (isfinite(sums[i]))
            outputs[i * output_stride(job)] = sums[i];
}

static void replace_marks(const Job *job, SumRun run) {
    for (SumRun left = marked_part(job, run); takes_spans(job, &run) && left.count > 0;)
        replace_in_span(job, take_span(job, &left));
    run = marked_part(job, run);
    if (run.count > 0)
        write_run(job, run, IN_THIS_BUILD(repair_kernels).read_sums);
}

static void take_finite(const Job *job, SumRun run, const void *packed) {
    const int64_t parts = part_count(job->geometry->sum_dtype), stride = output_stride(job);
    const Real *sum = packed;
    Real *output = outputs_of(job, &run);
    for (int64_t i = 0; i < run.count; i++, sum += parts, output += stride) {
        if (is_mark(*output) && isfinite(sum[0]) && isfinite(sum[parts - 1])) {
            output[0] = sum[0];
            output[parts - 1] = sum[parts - 1];
        }
    }
}

const DirectSums IN_THIS_BUILD(direct_sums) = {cycles, replace_marks, take_finite};
