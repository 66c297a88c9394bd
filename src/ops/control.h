/* Control flow, and values that only the run knows. These operators are FR_UNIQUE and, but for
 * bind, FR_TYPED. Their `evaluate` is NULL: the evaluator runs them itself. */
#ifndef FR_OPS_CONTROL_H
#define FR_OPS_CONTROL_H

#include "ops/table.h"

/* The elements of a static integer or boolean tensor of at most FR_MAX_SIZES, as sizes; NULL if
 * the build fails. If they are not known, a bind node, which has no results, reads each into a late
 * symbol of unbounded range. Asking twice for one value gives the same symbols. */
const fr_dim *fr_sizes_of(fr_builder *b, fr_val v);

/* A uint64 scalar that differs from run to run. */
fr_val fr_seed(fr_builder *b);

/* branch(condition: bool scalar), with two closed blocks that have no parameters. Their results
 * agree in number, element type and rank. Where their sizes differ or use a symbol that is bound
 * inside, the node's result has a bare symbol, one of the node's `bound`, and each for one place.
 */
fr_node *fr_branch(fr_builder *b, fr_val condition, fr_block *yes, fr_block *no);

/* loop(go: bool scalar, carried...), with one block: (carried...) -> (go, carried..., scanned...).
 * Its results are the last carried values, then each scanned value stacked along a new first axis.
 *
 * The body runs while `go` holds, at most `limit` times, with the late symbol `index` counting from
 * 0. `trips` is the number of times that it ran: max(limit, 0) if `go` is always the literal true,
 * and a late symbol otherwise. Each size of a parameter is either the same in every iteration, or a
 * bare late symbol of its own that follows the value; results have the parameters' types. All those
 * symbols are in the node's `bound`. Sizes of scanned values use no symbol that the loop binds or
 * that is bound inside it. */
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

/* `results` holds the next carried values, then the scanned ones. NULL for `go_first` (from
 * outside the body) or `go_next` means true. */
fr_node *fr_loop_end(fr_builder *b, fr_loop *loop, fr_val go_first, fr_val go_next, int count,
                     const fr_val *results);

#endif
