/* Validation of operands and attributes, for `infer` functions, composites and importers.
 *
 * Each function fails the build if its condition is false, and returns false if the build has
 * failed, now or earlier. A condition on sizes that cannot be proved becomes a run-time check. */
#ifndef FR_OPS_EXPECT_H
#define FR_OPS_EXPECT_H

#include "ops/table.h"

bool fr_expect(fr_builder *b, bool condition, const char *message);

/* ---- One value, which `what` names in the message. An absent value fails each of these. */

bool fr_expect_rank(fr_builder *b, fr_val v, const char *what, int rank);
bool fr_expect_rank_within(fr_builder *b, fr_val v, const char *what, int low, int high);
bool fr_expect_float(fr_builder *b, fr_val v, const char *what);
bool fr_expect_dtype(fr_builder *b, fr_val v, const char *what, fr_dtype dtype);
bool fr_expect_shape(fr_builder *b, fr_val v, const char *what, fr_shape shape);
bool fr_expect_broadcast(fr_builder *b, fr_val v, const char *what, fr_shape shape);

/* ---- A node's operands and attributes. */

/* Sets of element types, for fr_expect_dtype_in. */
enum {
    FR_FLOATS = 1,
    FR_INTEGERS = 2,
    FR_BOOLS = 4,
    FR_BYTE_FLOATS = 8, /* the 8-bit storage types */
    FR_NUMBERS = FR_FLOATS | FR_INTEGERS,
    FR_COMPUTABLE = FR_NUMBERS | FR_BOOLS,
    FR_MOVABLE = FR_COMPUTABLE | FR_BYTE_FLOATS
};

/* The node has exactly `count` operands, and none is absent. */
bool fr_expect_operands(fr_builder *b, const fr_node *n, int count);

bool fr_expect_dtype_in(fr_builder *b, const fr_node *n, fr_dtype dtype, unsigned allowed);
bool fr_expect_same_dtype(fr_builder *b, const fr_node *n, fr_val x, fr_val y);
bool fr_expect_index_dtype(fr_builder *b, fr_val indices); /* int32 or int64 */

bool fr_expect_valid_rank(fr_builder *b, int rank); /* from 0 to FR_MAX_RANK */
bool fr_expect_axis(fr_builder *b, int axis, int rank);
bool fr_expect_axes(fr_builder *b, fr_axes axes, int rank);

/* The size is present and not negative. `what` names it in the message, as in "a padding". */
bool fr_expect_size(fr_builder *b, fr_dim size, const char *what);

/* There are `rank` sizes, and each passes fr_expect_size. */
bool fr_expect_sizes(fr_builder *b, const fr_shape *sizes, int rank, const char *what);

#endif
