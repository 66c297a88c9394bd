/* Control flow, and values that are known only at run time. These operators are FR_UNIQUE, and all
 * but bind are FR_TYPED. Their `evaluate` is NULL, because the interpreter implements them
 * itself. */
#ifndef FR_OPS_CONTROL_H
#define FR_OPS_CONTROL_H

#include "ops/table.h"

/* The elements of a static integer or boolean tensor of at most FR_MAX_SIZES, as sizes; NULL if the
 * build fails. If they are not known at compile time, a bind node is added, which has no results
 * and reads each element into a late symbol of unbounded range. Asking twice for one value gives
 * the same symbols. */
const fr_dim *fr_sizes_of(fr_builder *b, fr_val v);

/* The same, for elements that the caller knows to be from 0 to FR_MAX_EXTENT. Their symbols get
 * that range, unchecked, and are new each time. */
const fr_dim *fr_extents_of(fr_builder *b, fr_val v);

/* A uint64 scalar that differs from run to run. */
fr_val fr_seed(fr_builder *b);

/* branch(condition: bool scalar), with two closed blocks that have no parameters. Their results
 * must agree in number, element type and rank. Where a size differs between the blocks, or uses a
 * symbol that is bound inside one, the node's result gets a new late symbol for that axis, which is
 * listed in the node's `bound`. */
fr_node *fr_branch(fr_builder *b, fr_val condition, fr_block *yes, fr_block *no);

/* loop(go: bool scalar, carried...), with one block: (carried...) -> (go, carried..., scanned...).
 * Its results are the last carried values, then each scanned value stacked along a new first axis.
 *
 * The body runs while `go` holds, at most `limit` times, with the late symbol `index` counting from
 * 0. `trips` is the number of iterations: max(limit, 0) if `go` is always the literal true, and a
 * late symbol otherwise. Each size of a parameter is either the same in every iteration, or a late
 * symbol of its own that is bound again for each; the results have the parameters' types. All those
 * symbols are in the node's `bound`. The sizes of scanned values may not use a symbol that is bound
 * by the loop or inside it. */
typedef struct fr_loop_attrs {
    fr_dim limit; /* NULL for none */
    fr_dim index, trips;
    int carried;
} fr_loop_attrs;

/* A loop under construction. */
typedef struct fr_loop {
    fr_loop_attrs attrs;
    fr_block *body;
    fr_vals initial;
    fr_dims bound;
} fr_loop;

/* Opens the body. Call fr_loop_carry for each carried value, build the body, and end it. */
fr_loop fr_loop_begin(fr_builder *b, fr_dim limit);

/* Returns the body's parameter. Sizes along `growing` may change from one iteration to the next;
 * the others are required to stay. `initial` comes from outside the body. */
fr_val fr_loop_carry(fr_builder *b, fr_loop *loop, fr_val initial, fr_axes growing);

/* Closes the body and adds the node. `results` holds the next carried values, then the scanned
 * ones. `go_first` is the condition before the first iteration, and comes from outside the body;
 * `go_next` is the condition after each. NULL means true for either. */
fr_node *fr_loop_end(fr_builder *b, fr_loop *loop, fr_val go_first, fr_val go_next, int count,
                     const fr_val *results);

#endif
