/* The entries of an olaconv_wisdom, in the order of their keys. */
#ifndef OLACONV_SRC_PLANNER_WISDOM_TABLE_H
#define OLACONV_SRC_PLANNER_WISDOM_TABLE_H

#include "olaconv/wisdom.h"
#include "src/planner/ranking.h"

/* "card | problem", with its zero. */
enum { KEY_BYTES = 2048 };

typedef struct Finding {
    char name[NAME_BYTES]; /* the candidate's */
    int64_t nanoseconds;
} Finding;

bool wisdom_recall(const olaconv_wisdom *wisdom, const char *key, Finding *finding);
olaconv_status wisdom_record(olaconv_wisdom *wisdom, const char *key, const Finding *finding);

/* Moves all entries from one that no other thread has, or on failure none. */
olaconv_status wisdom_merge(olaconv_wisdom *wisdom, olaconv_wisdom *from);

typedef void (*EntryVisitor)(void *context, const char *key, const Finding *finding);
void wisdom_visit(const olaconv_wisdom *wisdom, EntryVisitor visit, void *context);

#endif
