/* For `fold` functions: computing on tensors of sizes, so that the arithmetic on shapes that
 * exporters write leaves no node. Operands that are all literals are left to the builder. */
#ifndef FR_OPS_FOLD_SIZES_H
#define FR_OPS_FOLD_SIZES_H

#include "ops/reduce.h"

/* Whether some operand is FR_SIZES, and the result is small and static enough to be so too. */
bool fr_may_fold_sizes(const fr_node *n);

/* As fr_known_sizes, but NULL for a uint64 that a size would read as negative. */
const fr_dim *fr_operand_sizes(fr_builder *b, fr_val v);

/* The node's result from computed sizes; or NULL if the algebra overflowed, or if an element might
 * wrap in the result's type. Shapes are often computed in int32, so there it is required not to. */
fr_val fr_folded_sizes(fr_builder *b, const fr_node *n, const fr_dim *sizes);

/* Folds a node that only moves the elements of its first `moved` operands, by evaluating it on
 * their positions. The other operands must be literals. */
fr_val fr_fold_by_moving(fr_builder *b, const fr_node *n, int moved);

/* For all reductions but the arg forms. */
fr_dim fr_combine_sizes(fr_reduction kind, fr_dim x, fr_dim y);

/* Requires `index` to be in range, and resolves it as fr_wrap_index does. */
fr_dim fr_wrap_size(fr_builder *b, fr_dim index, fr_dim size);

/* For `fails` functions. The size is constant too. */
bool fr_any_out_of_range(fr_builder *b, fr_val constant_indices, fr_dim size);

#endif
