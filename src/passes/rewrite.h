/* What passes are written with. A rewrite goes through the nodes in order, and each is either
 * replaced or put back. Putting one back also folds it and merges it with an equal one, and dead
 * nodes are swept afterwards; so every rewrite removes common subexpressions and dead code. */
#ifndef FR_PASSES_REWRITE_H
#define FR_PASSES_REWRITE_H

#include "passes/passes.h"

/* Builds the node's replacements into `out`, or leaves out[0] NULL. Its operands are rewritten
 * already. A value's `uses` is never too low. */
typedef void (*fr_rewriter)(fr_builder *b, const fr_node *n, fr_val *out, const void *context);

/* Once through the graph. `changed` may be NULL. */
fr_status fr_rewrite(fr_graph *g, fr_rewriter rewriter, const void *context, bool *changed,
                     fr_error *err);

/* Until nothing changes. */
fr_status fr_rewrite_fully(fr_graph *g, fr_rewriter rewriter, const void *context, fr_error *err);

/* An equation for nodes of one operator, or with `op` NULL for all elementwise ones. It returns the
 * replacement or NULL. Its comment says so if it may change rounding. */
typedef struct fr_rule {
    const fr_op *op;
    fr_val (*apply)(fr_builder *b, const fr_node *n);
} fr_rule;

/* Applies the first rule that matches, until none does. `rules` ends with a row of NULLs. */
fr_status fr_apply_rules(fr_graph *g, const fr_rule *rules, fr_error *err);

/* The same operator and attributes on other operands. */
fr_node *fr_rebuild(fr_builder *b, const fr_node *n, const fr_val *in);
fr_val fr_rebuild_on(fr_builder *b, const fr_node *n, fr_val first); /* only the first changes */

/* The node that made `v`, if it is an `op` and nothing else uses `v`. */
static inline const fr_node *fr_sole_producer(fr_val v, const fr_op *op) {
    return v && v->uses == 1 ? fr_producer(v, op) : NULL;
}

#endif
