/* A block's shared memory, and asynchronous copies into it.
 *
 * On a GPU a copy may land at any time between its start and the wait. Here the destination is NaN
 * for all that time, so reading it too early and starting the copy too early both show. */
#include "tests/shim/shim.h"

#include <stdlib.h>
#include <string.h>

enum { SHARED_ALIGNMENT = 16, LARGEST_COPY = 16 };

/* Moves of a constant size are inlined, and so skip the sanitizer's slow memcpy and memset. */
enum { WORD_BYTES = 4 };

typedef struct Copy {
    void *destination;
    size_t bytes;
    char data[LARGEST_COPY];
} Copy;

typedef struct CopyQueue {
    Copy *copies;
    size_t older; /* those that were queued at the last wait */
    size_t count, capacity;
} CopyQueue;

static void *shared;
static size_t shared_bytes;
static CopyQueue queues[MAX_BLOCK_THREADS];
static size_t copies_in_flight;

void shared_memory_open(size_t bytes) {
    shared_bytes = bytes;
    if (bytes > 0 && posix_memalign(&shared, SHARED_ALIGNMENT, bytes) != 0)
        shim_fault("no host memory for %zu bytes of shared memory", bytes);
}

void shared_memory_close(void) {
    free(shared);
    shared = NULL;
}

void shared_memory_start_block(void) {
    if (shared)
        memset(shared, POISON, shared_bytes);
    /* Copies that the last block never waited for never land. */
    for (CopyQueue *queue = queues; copies_in_flight > 0; queue++) {
        copies_in_flight -= queue->count;
        queue->count = queue->older = 0;
    }
}

char *shim_shared_memory(void) {
    return shared;
}

void *shim_start_copy(void *destination, const void *source, size_t bytes) {
    if (((uintptr_t)destination | (uintptr_t)source) & (bytes - 1))
        shim_fault("a %zu-byte asynchronous copy from %p to %p is misaligned", bytes, source,
                   destination);
    const uintptr_t offset = (uintptr_t)destination - (uintptr_t)shared;
    if (offset >= shared_bytes || bytes > shared_bytes - offset)
        shim_fault("an asynchronous copy lands outside the %zu bytes of shared memory",
                   shared_bytes);

    CopyQueue *queue = &queues[shim_running_thread()];
    if (queue->count == queue->capacity) {
        queue->capacity = 2 * queue->capacity + 8;
        Copy *grown = realloc(queue->copies, queue->capacity * sizeof(Copy));
        if (!grown)
            shim_fault("no host memory for %zu copies in flight", queue->capacity);
        queue->copies = grown;
    }
    Copy *copy = &queue->copies[queue->count++];
    copies_in_flight++;
    copy->destination = destination;
    copy->bytes = bytes;
    for (size_t word = 0; word < bytes; word += WORD_BYTES)
        memset((char *)destination + word, POISON, WORD_BYTES);
    return copy->data;
}

void shim_finish_copies(bool all) {
    CopyQueue *queue = &queues[shim_running_thread()];
    const size_t landing = all ? queue->count : queue->older;
    for (size_t index = 0; index < landing; index++) {
        const Copy *copy = &queue->copies[index];
        for (size_t word = 0; word < copy->bytes; word += WORD_BYTES)
            memcpy((char *)copy->destination + word, copy->data + word, WORD_BYTES);
    }
    copies_in_flight -= landing;
    queue->older = queue->count -= landing;
    if (queue->count > 0)
        memmove(queue->copies, queue->copies + landing, queue->count * sizeof(Copy));
}
