/* The elementwise primitives. Operands share one element type, and broadcast as in NumPy.
 *
 *   floats:            floor ceil round (ties to even) sqrt exp expm1 log log1p sin cos tan asin
 *                      acos atan sinh cosh tanh asinh acosh atanh erf sigmoid pow
 *   floats, integers:  neg abs add sub mul div rem
 *   those and bool:    min max (a NaN wins), and eq lt le, which give bool
 *   integers, bool:    invert bit_and bit_or bit_xor (logical, on bool)
 *   integers:          shl shr (arithmetic if signed)
 *
 * Integers wrap. Their div rounds towards zero and rem takes the dividend's sign, as in C; both
 * give 0 for a divisor of 0. A shift by a negative count, or by the width or more, shifts all bits
 * out. Each result is rounded to its type, so float16 rounds after every operator. */
#ifndef FR_OPS_ELEMENTWISE_H
#define FR_OPS_ELEMENTWISE_H

#include "ops/table.h"

typedef struct fr_cast_attrs {
    fr_dtype to;
} fr_cast_attrs; /* cast, bitcast */

typedef struct fr_wrap_index_attrs {
    fr_dim size;
} fr_wrap_index_attrs;

fr_val fr_unary(fr_builder *b, const fr_op *op, fr_val x);
fr_val fr_binary(fr_builder *b, const fr_op *op, fr_val x, fr_val y);

fr_val fr_add(fr_builder *b, fr_val x, fr_val y);
fr_val fr_sub(fr_builder *b, fr_val x, fr_val y);
fr_val fr_mul(fr_builder *b, fr_val x, fr_val y);
fr_val fr_div(fr_builder *b, fr_val x, fr_val y);
fr_val fr_min(fr_builder *b, fr_val x, fr_val y);
fr_val fr_max(fr_builder *b, fr_val x, fr_val y);
fr_val fr_eq(fr_builder *b, fr_val x, fr_val y);
fr_val fr_lt(fr_builder *b, fr_val x, fr_val y);
fr_val fr_le(fr_builder *b, fr_val x, fr_val y);

/* These convert their double arguments to scalars of x's type. */
fr_val fr_add_scalar(fr_builder *b, fr_val x, double y);
fr_val fr_mul_scalar(fr_builder *b, fr_val x, double y);
fr_val fr_clamp_scalar(fr_builder *b, fr_val x, double low, double high);

/* `condition` is bool; the other two may have any type of a byte or more. */
fr_val fr_select(fr_builder *b, fr_val condition, fr_val yes, fr_val no);

/* Converts as fr_set_float and fr_set_int do. Not for the storage types: see ops/storage_types.h.
 */
fr_val fr_cast(fr_builder *b, fr_val x, fr_dtype to);

/* For importers: a cast whose rounding is part of the model. Their fr_cast from float32 to a 16-bit
 * float only gives a result its type (passes/carry_halves.h). The node exists only in an import. */
fr_val fr_rounding_cast(fr_builder *b, fr_val x, fr_dtype to);
extern const fr_op fr_op_round_to_half;

/* Reinterprets each element as another type of the same width, which is a byte or more. `to` may
 * not be bool. */
fr_val fr_bitcast(fr_builder *b, fr_val x, fr_dtype to);

/* Converts an int32 or int64 index from -size to size - 1, where a negative one counts from the
 * end, to an int64 from 0 to size - 1. Any other index fails the run with FR_E_INPUT. */
fr_val fr_wrap_index(fr_builder *b, fr_val index, fr_dim size);

#endif
