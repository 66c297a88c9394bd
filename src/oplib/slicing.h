/* Cutting, padding and repeating tensors, with the conventions that model formats share. */
#ifndef FR_OPLIB_SLICING_H
#define FR_OPLIB_SLICING_H

#include "ops/compose.h"

/* Requires that a size is not negative, and returns it in a form that shows this. */
fr_dim fr_as_extent(fr_builder *b, fr_dim size);

/* fr_reshape, but the size of axis `open` is inferred from the number of elements. `open` is -1 if
 * no size is. */
fr_val fr_reshape_open(fr_builder *b, fr_val x, fr_shape shape, int open);

/* x[start:end:step] along an axis. Negative bounds count from the end, and all are clamped. */
fr_val fr_slice_clamped(fr_builder *b, fr_val x, int axis, fr_dim start, fr_dim end, fr_dim step);

/* Splits an axis into consecutive pieces, whose lengths are required to add up to its size. */
void fr_split(fr_builder *b, fr_val x, int axis, int count, const fr_dim *lengths, fr_val *pieces);

/* x with `part` written over it from position `start` along an axis. The part must fit. */
fr_val fr_replace_slice(fr_builder *b, fr_val x, int axis, fr_dim start, fr_val part);

/* Joins tensors along a new axis. */
fr_val fr_stack(fr_builder *b, int count, const fr_val *parts, int axis);

typedef enum fr_padding { FR_PAD_CONSTANT, FR_PAD_REFLECT, FR_PAD_EDGE, FR_PAD_WRAP } fr_padding;

/* Pads in any mode; a negative amount crops. The scalar `fill` is used only by FR_PAD_CONSTANT.
 * When a symbolic axis is reflected by a constant amount, it is required to be longer than that
 * amount. */
fr_val fr_pad_mode(fr_builder *b, fr_val x, fr_padding mode, fr_val fill, fr_shape before,
                   fr_shape after);

/* `repeats` has an entry for each axis. */
fr_val fr_tile(fr_builder *b, fr_val x, fr_shape repeats);

/* int64[rows, columns]: the diagonal that each element is on, which is its column minus its row. */
fr_val fr_diagonal_numbers(fr_builder *b, fr_dim rows, fr_dim columns);

/* In each matrix of the last two axes, zeroes what lies below (if `upper`) or above diagonal `k`,
 * an int64 scalar. */
fr_val fr_triangle(fr_builder *b, fr_val x, fr_val k, bool upper);

#endif
