#include "src/host/window.h"

#include "internal/cpu/reals.h"
#include "runtime/error.h"
#include "src/problem/problem.h"

#include <string.h>

/* Along one axis: the samples first, first + slope, and so on, or with a first of -1 the fill. */
typedef struct Run {
    int64_t first, slope, length;
} Run;

/* The longest run that starts at a coordinate of the extended axis. */
static Run run_at(int64_t coordinate, int64_t length, olaconv_boundary boundary) {
    const int64_t first = extended_index(coordinate, length, boundary);
    if (first == coordinate && first >= 0)
        return (Run){first, 1, length - first};
    if (boundary == OLACONV_BOUNDARY_CONSTANT || boundary == OLACONV_BOUNDARY_NEAREST ||
        length == 1)
        return (Run){first, 0, coordinate < 0 ? -coordinate : SATURATED};
    const int64_t slope = extended_index(coordinate + 1, length, boundary) - first;
    return slope == -1 ? (Run){first, -1, first + 1}
                       : (Run){first, 1, slope == 1 ? length - first : 1};
}

typedef union Element {
    double doubles[2];
    float floats[2];
    uint16_t two_bytes[2];
} Element;

typedef struct Walk {
    const olaconv_problem *problem;
    const Chunking *chunking;
    const Place *place;
    PieceVisitor visit;
    void *context;
    Element fill;
} Walk;

static Element fill_element(const olaconv_problem *problem) {
    const olaconv_dtype dtype = problem->input.dtype;
    Element fill = {0};
    write_real(&fill, dtype, 0, held_fill(problem, problem->fill));
    if (is_complex(dtype))
        write_real(&fill, dtype, 1, held_fill(problem, problem->fill_imaginary));
    return fill;
}

static Piece narrowed(Piece piece, Walk *walk, int dimension, int64_t start, Run run) {
    piece.box.shape[dimension] = run.length;
    piece.offset += start * piece.box.stride[dimension] * element_bytes(piece.box.dtype);
    if (run.first < 0) {
        piece.source.data = (char *)&walk->fill;
        memset(piece.source.tensor.stride, 0, sizeof piece.source.tensor.stride);
    }
    piece.source = view_part(piece.source, dimension, run.first, run.length);
    piece.source.tensor.stride[dimension] *= run.slope;
    return piece;
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each dimension */
static olaconv_status walk_from(Walk *walk, int dimension, const Piece *piece) {
    if (dimension == piece->box.rank)
        return walk->visit(walk->context, piece);
    const Cut *cut = &walk->chunking->cut[dimension];
    if (!cut->has_window)
        return walk_from(walk, dimension + 1, piece);

    const int64_t origin = samples_passed(cut, walk->place->first[dimension]) - cut->pad;
    const int64_t end = piece->box.shape[dimension];
    for (int64_t at = dimension == walk->chunking->sliding ? walk->place->shared : 0; at < end;) {
        Run run = run_at(origin + at, walk->problem->input.shape[dimension],
                         (olaconv_boundary)walk->problem->boundary);
        run.length = smaller(run.length, end - at);
        Piece part = narrowed(*piece, walk, dimension, at, run);
        part.is_forward = piece->is_forward && run.slope == 1;
        TRY(walk_from(walk, dimension + 1, &part));
        at += run.length;
    }
    return OLACONV_OK;
}

olaconv_status visit_pieces(const olaconv_problem *problem, const void *input,
                            const Chunking *chunking, const Place *place, PieceVisitor visit,
                            void *context) {
    Walk walk = {problem, chunking, place, visit, context, fill_element(problem)};
    const Piece whole = {chunking->chunk.input, 0, {problem->input, (char *)input}, true};
    return walk_from(&walk, 0, &whole);
}
