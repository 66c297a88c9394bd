/* Checks that `infer` functions share. Each returns whether all is well, and fails the build if it
 * is not. All return false once the build has failed. */
#ifndef FR_OPS_OPERANDS_H
#define FR_OPS_OPERANDS_H

#include "ops/table.h"

/* Sets of element types. */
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
bool fr_check_operands(fr_builder *b, const fr_node *n, int count);

bool fr_check_dtype(fr_builder *b, const fr_node *n, fr_dtype dtype, unsigned allowed);
bool fr_check_same_dtype(fr_builder *b, const fr_node *n, fr_val x, fr_val y);
bool fr_check_index_dtype(fr_builder *b, fr_val indices); /* int32 or int64 */

bool fr_check_rank(fr_builder *b, int rank); /* from 0 to FR_MAX_RANK */
bool fr_check_axis(fr_builder *b, int axis, int rank);
bool fr_check_axes(fr_builder *b, fr_axes axes, int rank);

/* The size is present, and is required not to be negative. `what` reads like "a padding". */
bool fr_check_size(fr_builder *b, fr_dim size, const char *what);

/* There are `rank` sizes, and each passes fr_check_size. */
bool fr_check_sizes(fr_builder *b, const fr_shape *sizes, int rank, const char *what);

#endif
