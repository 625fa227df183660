/* Takes a chunk's window of the extended input apart into boxes that are plain copies. */
#ifndef OLACONV_SRC_HOST_WINDOW_H
#define OLACONV_SRC_HOST_WINDOW_H

#include "src/host/chunking.h"
#include "src/host/move.h"

/* A box of the window, and what belongs there. */
typedef struct Piece {
    olaconv_tensor box;
    int64_t offset;  /* in the window, in bytes */
    View source;     /* strides are negative in a reflection, and 0 where a value repeats */
    bool is_forward; /* a box of the input as it lies in memory */
} Piece;

typedef olaconv_status (*PieceVisitor)(void *context, const Piece *piece);

/* Visits all of a window but what it shares with the one before, or stops at the first failure. */
olaconv_status visit_pieces(const olaconv_problem *problem, const void *input,
                            const Chunking *chunking, const Place *place, PieceVisitor visit,
                            void *context);

#endif
