/* Ensembles of decision trees as model formats describe them. */
#ifndef FR_OPLIB_DECISION_TREES_H
#define FR_OPLIB_DECISION_TREES_H

#include "ops/trees.h"

/* Numbered as in ONNX. */
typedef enum fr_tree_test {
    FR_TREE_LE,
    FR_TREE_LT,
    FR_TREE_GE,
    FR_TREE_GT,
    FR_TREE_EQ,
    FR_TREE_NE,
    FR_TREE_MEMBER,
    FR_TREE_LEAF
} fr_tree_test;

typedef struct fr_tree_node {
    fr_tree_test test;
    bool missing_passes; /* a NaN passes the test; otherwise it passes only FR_TREE_NE */
    int yes, no;         /* nodes, which may have other parents too */
    int64_t feature;
    const double *values; /* the threshold, or the members */
    int value_count;
} fr_tree_node;

typedef struct fr_tree_weight {
    int leaf;
    int64_t target;
    double value;
} fr_tree_weight;

/* The numbers of nodes must be in range. Everything else is checked. */
typedef struct fr_forest {
    FR_LIST(fr_tree_node) nodes;
    FR_LIST(fr_tree_weight) weights;
    FR_LIST(int) roots;
    int64_t targets;
    fr_reduction kind; /* sum, max or min */
} fr_forest;

/* [rows, targets] for x[rows, features], which is float32 or float64. A target that no leaf gives a
 * weight is 0. */
fr_val fr_forest_scores(fr_builder *b, fr_val x, const fr_forest *forest);

#endif
