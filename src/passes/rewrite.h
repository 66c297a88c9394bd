/* The driver that passes are written with. It visits the nodes in order, and either replaces each
 * or reinserts it. Reinserting a node folds it and merges it with an equal one, and dead nodes are
 * swept afterwards, so every walk also removes common subexpressions and dead code. */
#ifndef FR_PASSES_REWRITE_H
#define FR_PASSES_REWRITE_H

#include "passes/passes.h"

/* ---- Optional rewrites. Each is logged, and none is made past the log's limit (rewrite_log.h), so
 * the graph must be valid, and must compile, after any one of them. */

/* An equation for the nodes of one operator or, if `op` is NULL, for all elementwise nodes. `apply`
 * returns the replacement, or NULL if the rule does not match. */
typedef struct fr_rule {
    const char *name;
    const fr_op *op;
    fr_val (*apply)(fr_builder *b, const fr_node *n);
    fr_exactness exactness;
} fr_rule;

#define FR_RULE(op, apply, exactness)                                                              \
    { #apply, op, apply, exactness }

/* Applies to each node the first rule that matches, in rounds, until none does. `rules` ends with
 * {0}. If the rounds run out first, the graph is still valid, and the log gets a warning. */
fr_status fr_apply_rules(fr_graph *g, const fr_rule *rules, const fr_pass_context *context,
                         fr_error *err);

/* A rule that needs more than the node: an analysis of the graph, or the target. It is offered
 * every node that has one result. */
typedef struct fr_guided_rule {
    const char *name;
    fr_val (*apply)(fr_builder *b, const fr_node *n, const void *guide);
    const void *guide;
    fr_exactness exactness;
} fr_guided_rule;

#define FR_GUIDED_RULE(apply, guide, exactness) ((fr_guided_rule){#apply, apply, guide, exactness})

/* One round only, since an analysis knows nothing of the nodes that the rule makes. */
fr_status fr_apply_guided_rule(fr_graph *g, fr_guided_rule rule, const fr_pass_context *context,
                               fr_error *err);

/* ---- Required rewrites, which are neither logged nor limited. */

/* Builds the replacements of the node's results into `out`, or leaves out[0] NULL to keep the node.
 * Its operands are rewritten already. A value's `uses` may be too high, but is never too low. */
typedef void (*fr_rewriter)(fr_builder *b, const fr_node *n, fr_val *out, const void *data);

/* One round. */
fr_status fr_rewrite(fr_graph *g, fr_rewriter rewriter, const void *data, fr_error *err);

/* In rounds until nothing changes, as fr_apply_rules does. */
fr_status fr_rewrite_fully(fr_graph *g, fr_rewriter rewriter, const void *data,
                           const fr_pass_context *context, fr_error *err);

/* ---- For rules. */

/* A node with the operator and attributes of `n`, on other operands. */
fr_node *fr_rebuild(fr_builder *b, const fr_node *n, const fr_val *in);
fr_val fr_rebuild_on(fr_builder *b, const fr_node *n, fr_val first); /* only the first changes */

/* The node that made `v`, if it is an `op` and `v` has a single use. */
static inline const fr_node *fr_sole_producer(fr_val v, const fr_op *op) {
    return v && v->uses == 1 ? fr_producer(v, op) : NULL;
}

/* The driver records what replaced the matched node's result. A rule that also recomputes an inner
 * value of its pattern, which then dies, says so here, so that the source map can still find it. */
static inline void fr_note_recomputed(fr_val dead, fr_val equal) { dead->replacement = equal; }

#endif
