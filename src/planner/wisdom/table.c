#include "src/planner/wisdom/table.h"

#include "runtime/error.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct Entry {
    Finding finding;
    char key[];
} Entry;

struct olaconv_wisdom {
    pthread_mutex_t lock;
    Entry **entries;
    size_t count, capacity;
};

static void lock(const olaconv_wisdom *wisdom) {
    pthread_mutex_lock((pthread_mutex_t *)&wisdom->lock);
}

static void unlock(const olaconv_wisdom *wisdom) {
    pthread_mutex_unlock((pthread_mutex_t *)&wisdom->lock);
}

static olaconv_status out_of_memory(void) {
    return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for wisdom");
}

olaconv_status olaconv_wisdom_create(olaconv_wisdom **wisdom) {
    if (!wisdom)
        return FAIL(OLACONV_ERROR_INVALID,
                    "wisdom is NULL; it must point to a place for the wisdom");
    *wisdom = malloc(sizeof **wisdom);
    if (!*wisdom)
        return out_of_memory();
    **wisdom = (olaconv_wisdom){.lock = PTHREAD_MUTEX_INITIALIZER};
    return OLACONV_OK;
}

void olaconv_wisdom_destroy(olaconv_wisdom *wisdom) {
    if (!wisdom)
        return;
    for (size_t index = 0; index < wisdom->count; index++)
        free(wisdom->entries[index]);
    free((void *)wisdom->entries);
    free(wisdom);
}

size_t olaconv_wisdom_count(const olaconv_wisdom *wisdom) {
    if (!wisdom)
        return 0;
    lock(wisdom);
    const size_t count = wisdom->count;
    unlock(wisdom);
    return count;
}

/* Whether there is such an entry. Either way, *place is where it belongs. */
static bool find(const olaconv_wisdom *wisdom, const char *key, size_t *place) {
    *place = 0;
    for (size_t end = wisdom->count; *place < end;) {
        const size_t middle = *place + (end - *place) / 2;
        if (strcmp(wisdom->entries[middle]->key, key) < 0)
            *place = middle + 1;
        else
            end = middle;
    }
    return *place < wisdom->count && strcmp(wisdom->entries[*place]->key, key) == 0;
}

bool wisdom_recall(const olaconv_wisdom *wisdom, const char *key, Finding *finding) {
    size_t place;
    lock(wisdom);
    const bool is_known = find(wisdom, key, &place);
    if (is_known)
        *finding = wisdom->entries[place]->finding;
    unlock(wisdom);
    return is_known;
}

static bool reserve(olaconv_wisdom *wisdom, size_t more) {
    if (wisdom->count + more <= wisdom->capacity)
        return true;
    const size_t capacity = 2 * (wisdom->count + more);
    Entry **entries = (Entry **)realloc((void *)wisdom->entries, capacity * sizeof(Entry *));
    if (!entries)
        return false;
    wisdom->entries = entries;
    wisdom->capacity = capacity;
    return true;
}

/* Takes over all of the entries, or none. */
static olaconv_status adopt(olaconv_wisdom *wisdom, Entry *const *entries, size_t count) {
    lock(wisdom);
    const bool has_room = reserve(wisdom, count);
    for (size_t index = 0, place; index < count && has_room; index++) {
        if (find(wisdom, entries[index]->key, &place))
            free(wisdom->entries[place]);
        else
            memmove((void *)&wisdom->entries[place + 1], (void *)&wisdom->entries[place],
                    (wisdom->count++ - place) * sizeof(Entry *));
        wisdom->entries[place] = entries[index];
    }
    unlock(wisdom);
    return has_room ? OLACONV_OK : out_of_memory();
}

olaconv_status wisdom_record(olaconv_wisdom *wisdom, const char *key, const Finding *finding) {
    const size_t key_bytes = strlen(key) + 1;
    Entry *entry = malloc(sizeof *entry + key_bytes);
    if (!entry)
        return out_of_memory();
    entry->finding = *finding;
    memcpy(entry->key, key, key_bytes);
    const olaconv_status status = adopt(wisdom, &entry, 1);
    if (status != OLACONV_OK)
        free(entry);
    return status;
}

olaconv_status wisdom_merge(olaconv_wisdom *wisdom, olaconv_wisdom *from) {
    TRY(adopt(wisdom, from->entries, from->count));
    from->count = 0;
    return OLACONV_OK;
}

void wisdom_visit(const olaconv_wisdom *wisdom, EntryVisitor visit, void *context) {
    lock(wisdom);
    for (size_t index = 0; index < wisdom->count; index++)
        visit(context, wisdom->entries[index]->key, &wisdom->entries[index]->finding);
    unlock(wisdom);
}
