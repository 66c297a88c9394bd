/* Adds nodes to a graph, inferring their types, folding small constants and merging equal nodes.
 *
 * A builder keeps its first failure and does nothing after it, so its caller checks once, at the
 * end. Calls that fail return a placeholder: a float32 value of rank 0 on which fr_extent is safe
 * for the axes 0 to FR_MAX_RANK - 1. Code that indexes by a rank must test fr_failed first. */
#ifndef FR_IR_BUILDER_H
#define FR_IR_BUILDER_H

#include "ir/op.h"

/* The most nodes that a model may have, before or after they are expanded into primitives. */
enum { FR_MAX_NODES = 2000000 };

struct fr_builder {
    fr_graph *graph;
    fr_arena *arena; /* the graph's */
    fr_algebra *algebra;
    fr_block *block;         /* where nodes go */
    const fr_origin *origin; /* given to new nodes, and put before messages; may be NULL */
    int packing;             /* the depth of FR_PACKING */
    bool trusting; /* the graph has its run-time checks already, so fr_require adds none */
    int added;     /* a count of nodes, including those that were folded or merged */
    fr_status status;
    fr_error *err;
    fr_val placeholder;
    fr_map nodes; /* by fr_node_key, for merging equal nodes */
    fr_text key;
};

/* A builder at the end of the graph's body. `scratch` must last as long as the builder. */
fr_builder *fr_builder_new(fr_graph *g, fr_arena *scratch, fr_error *err);

/* Evaluates `build`, an expression that arranges weights for a kernel and gives an fr_val. The
 * builder otherwise leaves a node to the run if it would make a constant much larger; within
 * `build`, such a node is a constant all the same. */
#define FR_PACKING(b, build) ((b)->packing++, fr_end_packing(b, build))

static inline fr_val fr_end_packing(fr_builder *b, fr_val built) {
    b->packing--;
    return built;
}

/* Fails the build with a message that starts with the origin, and returns the placeholder. */
fr_val fr_build_fail(fr_builder *b, fr_status status, const char *format, ...) FR_PRINTF(3);
static inline bool fr_failed(const fr_builder *b) { return b->status != FR_OK; }

/* Fails the build if a size has overflowed the algebra (fr_algebra_take_overflow). */
void fr_fail_on_overflow(fr_builder *b);

/* Clears the failure. Importers use it when a branch cannot be typed, and make that branch an error
 * at run time. */
void fr_builder_recover(fr_builder *b);

/* ---- The graph's inputs and outputs. */

fr_val fr_add_input(fr_builder *b, const char *name, fr_type type);
void fr_add_output(fr_builder *b, const char *name, fr_val v);

/* ---- Sizes. */

static inline fr_dim fr_int(fr_builder *b, int64_t value) {
    return fr_dim_const(b->algebra, value);
}
fr_dim fr_elements(fr_builder *b, fr_val v);

/* A new symbol for the size of an axis, from 0 to FR_MAX_EXTENT. */
fr_dim fr_new_extent(fr_builder *b, fr_symbol_kind kind, const char *name);

/* Requires a condition on sizes. If it is provably false, the build fails; if it cannot be proved,
 * a run-time check is added. Each "{}" in `message` stands for the next size of `shown`. A
 * condition on entry symbols, outside any branch or loop, is checked before the run starts, and the
 * algebra assumes it from here on. */
void fr_require(fr_builder *b, fr_dim truth, const char *message, fr_shape shown);

/* What fr_require does, given the whole check. */
void fr_add_check(fr_builder *b, fr_check check);

/* A model's text, made safe for a check's message: each "{}" is broken up. */
const char *fr_without_holes(fr_arena *arena, const char *text);

/* Requires x == y, with the message "<what> differ: x and y". Returns the simpler of the two. */
fr_dim fr_require_equal(fr_builder *b, fr_dim x, fr_dim y, const char *what);

/* Broadcasts two shapes by NumPy's rule. What cannot be proved becomes a run-time check. */
fr_shape fr_broadcast_shapes(fr_builder *b, const fr_shape *x, const fr_shape *y);

/* The node for a run-time check that fr_require adds to a block. Its attributes are an fr_check. */
extern const fr_op fr_op_check;

/* ---- Values that need no node. */

/* `data` must last as long as the graph; it is copied only if it is small. The type is static. */
fr_val fr_literal(fr_builder *b, fr_type type, const void *data);
fr_val fr_scalar(fr_builder *b, fr_dtype dtype, double value);
fr_val fr_scalar_int(fr_builder *b, fr_dtype dtype, int64_t value);

/* A tensor of sizes. `type` is integer or boolean, and static, with at most FR_MAX_SIZES
 * elements. */
fr_val fr_from_sizes(fr_builder *b, fr_type type, const fr_dim *sizes);
fr_val fr_from_size(fr_builder *b, fr_dim size); /* an int64 scalar */

/* The elements of a tensor of sizes or of a small integer literal; NULL for any other value. */
const fr_dim *fr_known_sizes(fr_builder *b, fr_val v);

/* Whether `v` is a literal of one element, and that element. */
bool fr_is_scalar_literal(fr_val v, double *value);

/* ---- Nodes. src/ops wraps these in a function for each operator. */

/* Adds a node with one result. `attrs` and `in` are copied. */
fr_val fr_apply(fr_builder *b, const fr_op *op, const void *attrs, int n_in, const fr_val *in);
#define FR_APPLY(b, op, attrs, ...)                                                                \
    fr_apply(b, op, attrs, FR_COUNT(((fr_val[]){__VA_ARGS__})), (fr_val[]){__VA_ARGS__})

/* To add any other node: make it, give it blocks, bound symbols and (if FR_TYPED) results, and add
 * it. fr_add_node returns it or an earlier equal node; fr_result is safe on either, even after a
 * failure. */
fr_node *fr_node_new(fr_builder *b, const fr_op *op, const void *attrs, int n_in, const fr_val *in);
fr_val fr_add_result(fr_builder *b, fr_node *n, fr_type type);
fr_node *fr_add_node(fr_builder *b, fr_node *n);
fr_val fr_result(fr_builder *b, const fr_node *n, int index);

/* For rewrites: appends an existing node again, after its operands have changed. If it now folds or
 * equals an earlier node, it is left out and its results are marked as replaced. */
void fr_reinsert(fr_builder *b, fr_node *n);

/* ---- Nested blocks. A block that is never given to a node is simply dropped. */

static inline bool fr_is_nested(const fr_builder *b) { return b->block != &b->graph->body; }

fr_block *fr_open_block(fr_builder *b);
void fr_enter_block(fr_builder *b, fr_block *block); /* reopens a closed block */
fr_val fr_add_parameter(fr_builder *b, fr_type type);
void fr_yield(fr_builder *b, fr_val v);
void fr_close_block(fr_builder *b);

#endif
