/* Helpers for the operators' `fold` functions. They compute on tensors of sizes at compile time, so
 * that the shape arithmetic that exporters write leaves no node. The builder itself evaluates a
 * node whose operands are all literals. */
#ifndef FR_OPS_FOLD_SIZES_H
#define FR_OPS_FOLD_SIZES_H

#include "ops/reduce.h"

/* Whether some operand is a tensor of sizes, and the result is static and small enough to be one
 * too. */
bool fr_may_fold_sizes(const fr_node *n);

/* Like fr_known_sizes, but NULL for a uint64 above INT64_MAX, which a size would read as
 * negative. */
const fr_dim *fr_operand_sizes(fr_builder *b, fr_val v);

/* Makes the node's result from computed sizes. Sizes do not wrap as integers do, so this is NULL if
 * an element might wrap in the result's type, unless that is unlikely enough to speculate on
 * (ir/speculate.h). It is NULL too if the algebra overflowed. */
fr_val fr_folded_sizes(fr_builder *b, const fr_node *n, const fr_dim *sizes);

/* Folds a node that only rearranges the elements of its first `moved` operands: it evaluates the
 * node on their positions, and looks up the size at each. The other operands must be literals. */
fr_val fr_fold_by_moving(fr_builder *b, const fr_node *n, int moved);

/* Combines two sizes as a reduction does. Not for argmax or argmin. */
fr_dim fr_combine_sizes(fr_reduction kind, fr_dim x, fr_dim y);

/* Requires `index` to be in range, and resolves it as fr_wrap_index does. */
fr_dim fr_wrap_size(fr_builder *b, fr_dim index, fr_dim size);

/* For the operators' `fails` functions: whether any of the constant indices is out of range for a
 * constant size. */
bool fr_any_out_of_range(fr_builder *b, fr_val constant_indices, fr_dim size);

#endif
