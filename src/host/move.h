/* A copy between two layouts, reduced to as few and as long runs of bytes as they allow. */
#ifndef OLACONV_SRC_HOST_MOVE_H
#define OLACONV_SRC_HOST_MOVE_H

#include "runtime/cuda/gpu.h"
#include "runtime/threads/workers.h"

/* A tensor with its memory. */
typedef struct View {
    olaconv_tensor tensor;
    char *data;
} View;

/* The elements from `first` on along one dimension. */
View view_part(View view, int dimension, int64_t first, int64_t length);

/* Strides count bytes. */
typedef struct Repeat {
    int64_t count, to_stride, from_stride;
} Repeat;

typedef struct Move {
    char *to;
    const char *from;
    int64_t run;
    Repeat repeat[OLACONV_MAX_RANK]; /* the innermost first; unused ones have a count of 1 */
} Move;

/* Both have one shape and type, which is not i4. Where `to` has a stride of 0, so has `from`. */
Move move_between(View to, View from);

/* `workers` may be NULL. */
void move_on_host(Move move, Workers *workers);

/* True if a GPU's copy engine can make the move in one step. */
bool move_is_rows(Move move);

/* Enqueues a move that is rows. */
olaconv_status move_on_gpu(Move move, struct CUstream_st *stream);

#endif
