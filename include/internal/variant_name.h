/* Builds a variant's name piece by piece. A search names hundreds of variants, and snprintf would
 * take a quarter of its time. */
#ifndef OLACONV_INTERNAL_VARIANT_NAME_H
#define OLACONV_INTERNAL_VARIANT_NAME_H

#include "internal/solver.h"

/* Writes into a candidate's `variant`, and drops what does not fit. */
typedef struct VariantName {
    char *next, *last;
} VariantName;

/* Goes on from the end of the name that the candidate has. */
static inline VariantName name_of(Candidate *candidate) {
    VariantName name = {candidate->variant, candidate->variant + sizeof candidate->variant - 1};
    while (*name.next)
        name.next++;
    return name;
}

static inline void add_word(VariantName *name, const char *word) {
    while (*word && name->next < name->last)
        *name->next++ = *word++;
    *name->next = 0;
}

/* A label, then a count that is not negative. */
static inline void add_count(VariantName *name, const char *label, int64_t count) {
    char digits[20] = "", *first = digits + sizeof digits - 1;
    do {
        *--first = (char)('0' + count % 10);
        count /= 10;
    } while (count > 0);
    add_word(name, label);
    add_word(name, first);
}

#endif
