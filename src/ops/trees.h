/* An ensemble of decision trees, as tables that can be walked without a branch.
 * oplib/decision_trees.h makes them from the tests that model formats have.
 *
 * Every test is one comparison of unsigned *keys*, which are as wide as the features and ordered as
 * they are. The key of a NaN is 0. A *column* is a feature's key or that of its negation, so a
 * missing value takes whichever side its test needs.
 *
 * Nodes come in pairs, with their fields interleaved: field f of the node at offset `at` is word
 * at + f, and its sibling's offset is at + 1. A step goes to the node's child or, if the column is
 * above the threshold, to that child's sibling. A leaf is its own child and has the highest
 * threshold, so that extra steps do no harm. */
#ifndef FR_OPS_TREES_H
#define FR_OPS_TREES_H

#include "ops/reduce.h"

enum {
    FR_NODE_COLUMN = 0,
    FR_NODE_THRESHOLD = 2,
    FR_NODE_CHILD = 4,
    FR_NODE_LEAF = 6, /* a leaf's row of `weights` */
    FR_PAIR_WORDS = 8
};

typedef struct fr_trees_attrs {
    fr_reduction kind; /* sum, max or min */
    int targets;
} fr_trees_attrs;

typedef struct fr_tree_tables {
    fr_val columns; /* int32[columns]: twice the feature, plus 1 if it is negated */
    fr_val roots;   /* int32[trees, 2]: a root's offset, and the most steps from it to a leaf */
    fr_val nodes;   /* keys: [pairs, FR_PAIR_WORDS] */
    fr_val weights; /* [leaves, width] of the features' type, for neighbouring targets */
    fr_val firsts;  /* int32[leaves]: the first of those targets */
} fr_tree_tables;

/* For each row of x[rows, features], which is float32 or float64, combines the weights of the
 * leaves that it reaches, in the order of the trees: [rows, targets]. The caller proves or requires
 * that all that the tables refer to exists. */
fr_val fr_trees(fr_builder *b, fr_val x, fr_tree_tables tables, fr_trees_attrs attrs);

static inline fr_tree_tables fr_tables_of(const fr_node *trees) {
    return (fr_tree_tables){trees->in[1], trees->in[2], trees->in[3], trees->in[4], trees->in[5]};
}

/* The type of the keys of float32 or float64, and the key of `value` when rounded to that. */
fr_dtype fr_tree_key_dtype(fr_dtype dtype);
uint64_t fr_tree_key(fr_dtype dtype, double value);

/* What a target holds before any leaf has given it a weight. */
double fr_trees_identity(fr_reduction kind);

#endif
