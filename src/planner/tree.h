/* A chosen candidate and all its descendants, copied out of the planner and set up to run. A plan
 * has one such tree, and each of its filters another with the filter's states. */
#ifndef OLACONV_SRC_PLANNER_TREE_H
#define OLACONV_SRC_PLANNER_TREE_H

#include "internal/children.h"
#include "src/planner/ranking.h"
#include "src/problem/text.h"

/* Some things show only now: OLACONV_ERROR_UNAVAILABLE if cuFFT is missing, and _UNSUPPORTED if the
 * true workspace is over the ranking's limit. The GPU must be current. On failure *tree is NULL. */
olaconv_status tree_create(Node **tree, const Ranking *ranking, int index,
                           const Geometry *geometry);

/* On failure *tree is NULL. */
olaconv_status tree_create_for_filter(Node **tree, const Node *plan);

/* Accepts NULL. */
void tree_destroy(Node *tree);

/* NULL if a filter that was prepared for one tree serves the other. Otherwise what differs. */
const char *tree_filter_difference(const Node *first, const Node *second);

/* A line for each node, indented by its depth. */
void append_tree(Writer *text, const Node *tree);

#endif
