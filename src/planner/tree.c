/* A tree is one allocation, in which each node comes before its children. */
#include "src/planner/tree.h"

#include "runtime/error.h"
#include "src/planner/solvers.h"
#include "src/problem/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

static int count_nodes(const Node *node) {
    int count = 1;
    for (int index = 0; index < node->candidate.children.count; index++)
        count += count_nodes(node->candidate.children.node[index]);
    return count;
}

/* Returns the place after the last node that it wrote. */
static Node *copy_nodes(Node *copy, const Node *node) {
    *copy = *node;
    copy->state = NULL;
    Node *next = copy + 1;
    for (int index = 0; index < node->candidate.children.count; index++) {
        copy->candidate.children.node[index] = next;
        next = copy_nodes(next, node->candidate.children.node[index]);
    }
    return next;
}

static olaconv_status copy_tree(Node **tree, const Node *root) {
    *tree = malloc((size_t)count_nodes(root) * sizeof **tree);
    if (!*tree)
        return FAIL(OLACONV_ERROR_OUT_OF_MEMORY, "out of host memory for a plan's solvers");
    copy_nodes(*tree, root);
    return OLACONV_OK;
}

void tree_destroy(Node *tree) {
    for (int index = tree ? count_nodes(tree) : 0; index-- > 0;)
        if (tree[index].state)
            tree[index].solver->destroy(tree[index].state);
    free(tree);
}

static olaconv_status keep_unless_failed(Node **tree, olaconv_status status) {
    if (status != OLACONV_OK) {
        tree_destroy(*tree);
        *tree = NULL;
    }
    return status;
}

/* A solver may correct its workspace, so a parent's is added up again after its children's. */
static olaconv_status set_up(Node *node) {
    Candidate *candidate = &node->candidate;
    const Children *children = &candidate->children;
    if (children->count > 0)
        candidate->workspace_bytes = children->workspace_offset;
    for (int index = 0; index < children->count; index++) {
        TRY(set_up(children->node[index]));
        candidate->workspace_bytes =
            larger(candidate->workspace_bytes,
                   children->workspace_offset + children->node[index]->candidate.workspace_bytes);
    }
    return node->solver->create ? node->solver->create(&node->geometry, candidate, &node->state)
                                : OLACONV_OK;
}

olaconv_status tree_create(Node **tree, const Ranking *ranking, int index,
                           const Geometry *geometry) {
    const Ranked *entry = &ranking->entries[index];
    TRY(copy_tree(tree, &(Node){entry->outermost, *geometry, entry->candidate, NULL}));
    olaconv_status status = set_up(*tree);
    const int64_t bytes = (*tree)->candidate.workspace_bytes;
    if (status == OLACONV_OK && bytes > ranking->workspace_limit)
        status = FAIL(OLACONV_ERROR_UNSUPPORTED,
                      "%s needs a workspace of %" PRId64 " bytes, and options.%s allows %" PRId64,
                      entry->name, bytes, ranking->limiting_option, ranking->workspace_limit);
    return keep_unless_failed(tree, status);
}

olaconv_status tree_create_for_filter(Node **tree, const Node *plan) {
    TRY(copy_tree(tree, plan));
    olaconv_status status = OLACONV_OK;
    for (int index = count_nodes(plan); index-- > 0 && status == OLACONV_OK;) {
        Node *node = &(*tree)[index];
        if (node->solver->create_filter)
            status = node->solver->create_filter(&node->geometry, &node->candidate,
                                                 plan[index].state, &node->state);
    }
    return keep_unless_failed(tree, status);
}

/* A parent whose children hold all of its filter has no say in the layout. */
static bool has_own_filter(const Node *node) {
    const Children *children = &node->candidate.children;
    for (int index = 0; index < children->count; index++)
        if (children->node[index]->candidate.filter_bytes > 0)
            return children->filter_offset[index] > 0;
    return node->candidate.filter_bytes > 0;
}

/* Moves *index on to the next such node. False at the tree's end. */
static bool find_own_filter(const Node *tree, int count, int *index) {
    while (*index < count && !has_own_filter(&tree[*index]))
        ++*index;
    return *index < count;
}

static bool is_repair_or_guard(const Node *node) {
    return node->solver == &repair_solver || node->solver == &guard_solver;
}

const char *tree_filter_difference(const Node *first, const Node *second) {
    const int first_count = count_nodes(first), second_count = count_nodes(second);
    for (int i = 0, j = 0;; i++, j++) {
        const bool first_has_more = find_own_filter(first, first_count, &i);
        if (first_has_more != find_own_filter(second, second_count, &j))
            return "solver";
        if (!first_has_more)
            return NULL;
        const Candidate *ours = &first[i].candidate, *theirs = &second[j].candidate;
        if (first[i].solver != second[j].solver)
            return is_repair_or_guard(&first[i]) || is_repair_or_guard(&second[j])
                       ? "containment of non-finite values"
                       : "solver";
        if (ours->instructions != theirs->instructions)
            return "instruction set";
        if (memcmp(ours->filter_layout, theirs->filter_layout, sizeof ours->filter_layout) != 0)
            return "tile";
    }
}

static void append_node(Writer *text, const Node *node, int depth, int64_t runs) {
    const Geometry *geometry = &node->geometry;
    const Children *children = &node->candidate.children;
    const bool has_variant = node->candidate.variant[0] && children->count == 0;
    append(text, "%*s%s%s%s, %s", 2 * depth, "", node->solver->name, has_variant ? ":" : "",
           has_variant ? node->candidate.variant : "", dtype_name(geometry->input_dtype));
    append_lengths(text, (int64_t[]){geometry->batch, geometry->groups * geometry->input_channels},
                   2);
    for (int axis = 0; axis < AXES; axis++)
        if (geometry->axis[axis].input > 1 || axis == X)
            append(text, "x%" PRId64, geometry->axis[axis].input);
    append(text, " to %s: %.3g ms", dtype_name(geometry->output_dtype),
           1e3 * node->candidate.seconds);
    if (runs > 1)
        append(text, ", %" PRId64 " times", runs);
    append(text, "\n");
    for (int index = 0; index < children->count; index++)
        append_node(text, children->node[index], depth + 1, children->runs[index]);
}

void append_tree(Writer *text, const Node *tree) {
    append_node(text, tree, 1, 1);
}
