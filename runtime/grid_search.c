#include "runtime/grid_search.h"

#include <math.h>
#include <string.h>

/* A family is left once a round ends this far behind the best. */
static const double HOPELESS = 1.3;
enum { MOST_ROUNDS = 3 };

static uint64_t hash_of(const void *variant, size_t bytes) {
    uint64_t hash = 1;
    for (size_t offset = 0; offset < bytes; offset += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)variant + offset, sizeof word);
        hash = (hash ^ hash >> 29 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash | 1;
}

double offer_once(GridSearch *search, const void *variant, size_t bytes,
                  double (*offer)(const GridSearch *search, const void *variant)) {
    const uint64_t key = hash_of(variant, bytes);
    for (uint64_t probe = 0; probe < GRID_MEMO_SIZE; probe++) {
        const uint64_t slot = ((key >> 40) + probe) % GRID_MEMO_SIZE;
        if (search->key[slot] == 0) {
            search->key[slot] = key;
            search->seconds[slot] = (float)offer(search, variant);
        }
        if (search->key[slot] == key)
            return search->seconds[slot];
    }
    return INFINITY;
}

static bool has_dimension(const GridSearch *search, int dimension) {
    return dimension < MAX_GRID_DIMENSIONS && search->size.index[dimension] > 0;
}

static void price_all(GridSearch *search) {
    GridPoint point = {0};
    for (int carried = 0; has_dimension(search, carried);) {
        search->price(search, &point);
        for (carried = 0; has_dimension(search, carried); carried++) {
            if (++point.index[carried] < search->size.index[carried])
                break;
            point.index[carried] = 0;
        }
    }
}

typedef struct Position {
    GridPoint point;
    double seconds;
} Position;

/* One round of coordinate descent: moves to the best point along each dimension in turn. False if
 * it did not move. */
static bool descend(GridSearch *search, Position *position) {
    const double before = position->seconds;
    for (int dimension = 1; has_dimension(search, dimension); dimension++) {
        GridPoint point = position->point;
        for (int index = 0; index < search->size.index[dimension]; index++) {
            point.index[dimension] = index;
            const double seconds = search->price(search, &point);
            if (seconds < position->seconds)
                *position = (Position){point, seconds};
        }
    }
    return position->seconds < before;
}

static Position settle(GridSearch *search, GridPoint point, int family, double best) {
    point.index[0] = family;
    Position position = {point, search->price(search, &point)};
    for (int round = 0;
         round < MOST_ROUNDS && descend(search, &position) && position.seconds < HOPELESS * best;)
        round++;
    return position;
}

/* Each family starts where the best so far ended. If nothing near there fits the card, it starts
 * again from the first corner, which holds the smallest variants. */
static void price_some(GridSearch *search) {
    Position best = {search->start, INFINITY};
    for (int family = 0; family < search->size.index[0]; family++) {
        Position position = settle(search, best.point, family, best.seconds);
        if (isinf(position.seconds))
            position = settle(search, (GridPoint){0}, family, best.seconds);
        if (position.seconds < best.seconds)
            best = position;
    }
    /* A second descent, which may end in another local minimum. */
    if (isfinite(best.seconds))
        settle(search, (GridPoint){0}, best.point.index[0], best.seconds);
}

void search_grid(GridSearch *search) {
    (search->request->is_thorough ? price_all : price_some)(search);
}
