/* Rows that are both narrow and interleaved take two steps, a piece at a time, with the piece in
 * the first cache between them. */
#include "direct/cpu/rows/rows.h"

#include "direct/cpu/rows/convert.h"
#include "direct/cpu/rows/interleave.h"

/* A piece has up to PIECE_ROWS rows. Gaps of up to WIDEST_GAP reals are widened with them. */
enum { PIECE_REALS = 1152, PIECE_ROWS = 64, WIDEST_GAP = 7 };

_Static_assert(PIECE_REALS / (PIECE_ROWS + WIDEST_GAP) >= LANES, "a piece has whole vectors");

/* Rows are short, and a call of memcpy would cost as much as the copy. A store that straddles cache
 * lines is slow, so only the first and the last may. */
SPECIALISED void copy_reals(Real *restrict to, const Real *restrict from, int64_t count) {
    if (count < LANES) {
        store_lanes(to, load_lanes(from, 0, (int)count), (int)count);
        return;
    }
    store_vector(to, load_vector(from));
    for (int64_t i = LANES - (int64_t)((uintptr_t)to / sizeof(Real) % LANES); i < count - LANES;
         i = opaque(i + LANES))
        store_vector(to + i, load_vector(from + i));
    store_vector(to + count - LANES, load_vector(from + count - LANES));
}

/* As many whole vectors of each row as fit, if a piece's places lie this far apart. */
static int64_t piece_length(int64_t apart) {
    return PIECE_REALS / LANES / (int)apart * LANES;
}

/* How many rows move together: those that start at adjacent reals. */
static int64_t rows_together(const Rows *rows, int64_t first, bool converts) {
    const int64_t left = rows->count - first;
    return rows->row_stride != 1 ? 1 : converts ? even_part(left, PIECE_ROWS) : left;
}

/* ---- Loading ---- */

static void widen_and_separate(Real *to, const char *from, olaconv_dtype dtype, Rows rows) {
    const bool is_dense = rows.stride > 0 && rows.stride <= rows.count + WIDEST_GAP;
    if (!is_dense && rows.count < 4) {
        for (int64_t row = 0; row < rows.count; row++)
            for (int64_t i = 0; i < rows.length; i++)
                to[row * rows.pitch + i] = (Real)read_real(from, dtype, i * rows.stride + row);
        return;
    }
    _Alignas(Vector) Real buffer[PIECE_REALS + PIECE_ROWS];
    const int64_t bytes = rows.stride * real_bytes(dtype);
    Rows piece = rows;
    piece.stride = is_dense ? rows.stride : rows.count;
    const int64_t most = piece_length(piece.stride);
    for (int64_t x = 0; x < rows.length; x += most) {
        piece.length = smaller(most, rows.length - x);
        if (is_dense)
            widen(buffer, from + x * bytes, dtype, (piece.length - 1) * rows.stride + rows.count);
        for (int64_t i = 0; !is_dense && i < piece.length; i++)
            widen(buffer + i * rows.count, from + (x + i) * bytes, dtype, rows.count);
        separate(to + x, buffer, piece);
    }
}

static void load_inside(Real *to, const char *from, olaconv_dtype dtype, Rows rows) {
    const int64_t row_bytes = rows.row_stride * real_bytes(dtype);
    const bool converts = real_bytes(dtype) != sizeof(Real);
    if (rows.stride == 1 && !converts) {
        for (int64_t row = 0; row < rows.count; row++)
            copy_reals(to + row * rows.pitch, (const Real *)(from + row * row_bytes), rows.length);
        return;
    }
    Rows some = rows;
    for (int64_t row = 0; row < rows.count; row += some.count) {
        some.count = rows.stride == 1 ? 1 : rows_together(&rows, row, converts);
        if (rows.stride == 1)
            widen(to + row * rows.pitch, from + row * row_bytes, dtype, rows.length);
        else if (converts)
            widen_and_separate(to + row * rows.pitch, from + row * row_bytes, dtype, some);
        else
            separate(to + row * rows.pitch, (const Real *)(from + row * row_bytes), some);
    }
}

/* How many of the samples' coordinates are below `limit`; at most `count`. */
static int64_t count_below(Samples samples, int64_t count, int64_t limit) {
    if (samples.start >= limit)
        return 0;
    const int64_t distance = limit - samples.start;
    return smaller(count, samples.step == 1 ? distance : divide_up(distance, samples.step));
}

static inline int64_t index_outside(const Geometry *geometry, int64_t coordinate, int colours) {
    const int64_t length = geometry->axis[X].input;
    if (colours == 1 || geometry->boundary == OLACONV_BOUNDARY_CONSTANT)
        return extended_index(coordinate, length, geometry->boundary);
    const int64_t pixel = divide_down(coordinate, colours);
    return coordinate +
           (extended_index(pixel, length / colours, geometry->boundary) - pixel) * colours;
}

/* The places from `begin` up to `end`, which may lie outside the input. */
static void load_border(Real *to, const Job *job, Samples samples, Rows rows, int64_t begin,
                        int64_t end) {
    const Geometry *geometry = job->geometry;
    const Axis *axis = &geometry->axis[X];
    const olaconv_dtype dtype = geometry->input_dtype;
    const int64_t together = samples.are_phases ? 1 : rows.count;
    for (int64_t top = 0; top < rows.count; top += together, samples.start++) {
        for (int64_t x = begin; x < end; x++) {
            const int64_t index =
                index_outside(geometry, samples.start + x * samples.step, samples.colours);
            const int64_t first = samples.origin + index * axis->input_stride * part_count(dtype);
            Real *place = to + top * rows.pitch + x;
            for (int64_t row = 0; index < 0 && row < together; row++)
                place[row * rows.pitch] = samples.fill;
            for (int64_t row = 0; index >= 0 && row < together; row++)
                place[row * rows.pitch] =
                    (Real)read_real(job->input, dtype, first + row * rows.row_stride);
        }
    }
}

static void load(Real *to, const Job *job, Samples samples, Rows rows) {
    const Geometry *geometry = job->geometry;
    const olaconv_dtype dtype = geometry->input_dtype;
    const int64_t apart = geometry->axis[X].input_stride * part_count(dtype);
    const int64_t begin = count_below(samples, rows.length, 0);
    const int64_t limit = geometry->axis[X].input - (samples.are_phases ? rows.count - 1 : 0);
    const int64_t end = larger(count_below(samples, rows.length, limit), begin);
    if (begin < end) {
        const int64_t first = samples.origin + (samples.start + begin * samples.step) * apart;
        load_inside(to + begin, (const char *)job->input + first * real_bytes(dtype), dtype,
                    (Rows){rows.count, rows.row_stride, rows.pitch, end - begin,
                           end - begin > 1 ? apart * samples.step : 1});
    }
    if (begin > 0)
        load_border(to, job, samples, rows, 0, begin);
    if (end < rows.length)
        load_border(to, job, samples, rows, end, rows.length);

    const Real zero_point = (Real)geometry->quantisation.zero_point;
    for (int64_t row = 0; zero_point != 0 && row < rows.count; row++)
        for (int64_t x = 0; x < rows.length; x++)
            to[row * rows.pitch + x] -= zero_point;
}

/* ---- Storing ---- */

SPECIALISED void scatter_as(char *restrict to, const char *restrict from, Rows rows,
                            const int64_t bytes) {
    for (int64_t i = 0; i < rows.length; i++)
        for (int64_t row = 0; row < rows.count; row = opaque(row + 1))
            memcpy(to + (i * rows.stride + row) * bytes, from + (i * rows.count + row) * bytes,
                   (size_t)bytes);
}

/* Spreads out narrow reals that are interleaved with no gaps. */
static void scatter(char *to, const char *from, Rows rows, int64_t bytes) {
    if (rows.count * bytes >= 16)
        for (int64_t i = 0; i < rows.length; i++)
            memcpy(to + i * rows.stride * bytes, from + i * rows.count * bytes,
                   (size_t)(rows.count * bytes));
    else if (bytes == 1)
        scatter_as(to, from, rows, 1);
    else if (bytes == 2)
        scatter_as(to, from, rows, 2);
    else
        scatter_as(to, from, rows, 4);
}

static void interleave_and_narrow(char *to, olaconv_dtype dtype, const Real *from, Rows rows,
                                  const Rounding *rounding) {
    _Alignas(Vector) Real buffer[PIECE_REALS];
    _Alignas(Vector) char narrowed[PIECE_REALS * sizeof(float)];
    const int64_t most = piece_length(rows.count), bytes = real_bytes(dtype);
    const bool is_dense = rows.stride == rows.count;
    for (int64_t x = 0; x < rows.length; x += most) {
        char *target = to + x * rows.stride * bytes;
        Rows piece = {rows.count, 1, rows.pitch, smaller(most, rows.length - x), rows.count};
        if (rows.count > 1)
            interleave(buffer, from + x, piece);
        narrow(is_dense ? target : narrowed, dtype, rows.count > 1 ? buffer : from + x,
               piece.length * rows.count, rounding);
        piece.stride = rows.stride;
        if (!is_dense)
            scatter(target, narrowed, piece, bytes);
    }
}

static void store(const Job *job, int64_t first, const Real *from, Rows rows) {
    const olaconv_dtype dtype = job->geometry->output_dtype;
    const int64_t row_bytes = rows.row_stride * real_bytes(dtype);
    const bool converts = real_bytes(dtype) != sizeof(Real);
    char *to = (char *)job->output + first * real_bytes(dtype);
    if (rows.stride == 1 && !converts) {
        for (int64_t row = 0; row < rows.count; row++)
            copy_reals((Real *)(to + row * row_bytes), from + row * rows.pitch, rows.length);
        return;
    }
    const Rounding rounding = rounding_of(job->geometry);
    Rows some = rows;
    for (int64_t row = 0; row < rows.count; row += some.count) {
        const Real *source = from + row * rows.pitch;
        some.count = rows.stride == 1 ? 1 : rows_together(&rows, row, converts);
        if (rows.stride == 1)
            narrow(to + row * row_bytes, dtype, source, rows.length, &rounding);
        else if (converts)
            interleave_and_narrow(to + row * row_bytes, dtype, source, some, &rounding);
        else
            interleave((Real *)(to + row * row_bytes), source, some);
    }
}

const RowCopies IN_THIS_BUILD(row_copies) = {load, store};
