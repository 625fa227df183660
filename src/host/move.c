#include "src/host/move.h"

#include <string.h>

/* A task of this size repays waking a thread, and this many threads saturate the memory
 * bandwidth. */
enum { TASK_BYTES = 128 << 10, MOST_THREADS = 16 };

View view_part(View view, int dimension, int64_t first, int64_t length) {
    if (first > 0)
        view.data += first * view.tensor.stride[dimension] * element_bytes(view.tensor.dtype);
    view.tensor.shape[dimension] = length;
    return view;
}

/* In the order of the destination's memory. Returns how many there are. */
static int list_repeats(Repeat *repeats, const olaconv_tensor *to, const olaconv_tensor *from) {
    const int64_t bytes = element_bytes(to->dtype);
    int count = 0;
    for (int d = 0; d < to->rank; d++) {
        if (to->shape[d] == 1 || to->stride[d] == 0)
            continue;
        const Repeat repeat = {to->shape[d], to->stride[d] * bytes, from->stride[d] * bytes};
        int place = count++;
        for (; place > 0 && magnitude(repeats[place - 1].to_stride) > magnitude(repeat.to_stride);
             place--)
            repeats[place] = repeats[place - 1];
        repeats[place] = repeat;
    }
    return count;
}

static bool continues(const Repeat *inner, const Repeat *outer) {
    return outer->to_stride == inner->count * inner->to_stride &&
           outer->from_stride == inner->count * inner->from_stride;
}

Move move_between(View to, View from) {
    Move move = {.to = to.data, .from = from.data, .run = element_bytes(to.tensor.dtype)};
    Repeat repeats[OLACONV_MAX_RANK];
    const int count = list_repeats(repeats, &to.tensor, &from.tensor);
    int used = 0;
    for (const Repeat *next = repeats; next < repeats + count; next++) {
        if (used == 0 && next->to_stride == move.run && next->from_stride == move.run)
            move.run *= next->count;
        else if (used > 0 && continues(&move.repeat[used - 1], next))
            move.repeat[used - 1].count *= next->count;
        else
            move.repeat[used++] = *next;
    }
    for (; used < OLACONV_MAX_RANK; used++)
        move.repeat[used] = (Repeat){1, move.run, move.run};
    return move;
}

static int64_t move_bytes(const Move *move) {
    int64_t bytes = move->run;
    for (int level = 0; level < OLACONV_MAX_RANK; level++)
        bytes *= move->repeat[level].count;
    return bytes;
}

static inline void copy_each(char *to, const char *from, Repeat line, size_t run) {
    for (int64_t i = 0; i < line.count; i++)
        memcpy(to + i * line.to_stride, from + i * line.from_stride, run);
}

/* A length that the compiler knows makes memcpy one load and one store. */
static void copy_line(char *to, const char *from, Repeat line, size_t run) {
    switch (run) {
    case 1:
        copy_each(to, from, line, 1);
        break;
    case 2:
        copy_each(to, from, line, 2);
        break;
    case 4:
        copy_each(to, from, line, 4);
        break;
    case 8:
        copy_each(to, from, line, 8);
        break;
    default:
        copy_each(to, from, line, run);
    }
}

/* Bytes are numbered run after run, and a task may start or end inside one. */
static void copy_share(const void *context, int64_t task, int thread) {
    (void)thread;
    const Move *move = context;
    const int64_t end = smaller((task + 1) * TASK_BYTES, move_bytes(move));
    for (int64_t done = task * TASK_BYTES; done < end;) {
        const int64_t number = done / move->run, within = done % move->run;
        int64_t to = within, from = within, rest = number;
        for (const Repeat *repeat = move->repeat; rest > 0; rest /= repeat++->count) {
            to += rest % repeat->count * repeat->to_stride;
            from += rest % repeat->count * repeat->from_stride;
        }
        const int64_t run = smaller(move->run - within, end - done);
        Repeat line = move->repeat[0];
        line.count =
            run < move->run ? 1 : smaller(line.count - number % line.count, (end - done) / run);
        copy_line(move->to + to, move->from + from, line, (size_t)run);
        done += line.count * run;
    }
}

void move_on_host(Move move, Workers *workers) {
    const int64_t tasks = divide_up(move_bytes(&move), TASK_BYTES);
    workers_run(workers, (int)smaller(divide_up(tasks, 2), MOST_THREADS), tasks, copy_share, &move);
}

bool move_is_rows(Move move) {
    return move.repeat[1].count == 1 &&
           smaller(move.repeat[0].to_stride, move.repeat[0].from_stride) >= move.run;
}

olaconv_status move_on_gpu(Move move, struct CUstream_st *stream) {
    const Rows rows = {move.repeat[0].count, move.run, move.repeat[0].to_stride,
                       move.repeat[0].from_stride};
    return gpu_copy_rows(move.to, move.from, &rows, stream);
}
