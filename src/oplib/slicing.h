/* Cutting, padding and repeating tensors, with the conventions that model formats share. */
#ifndef FR_OPLIB_SLICING_H
#define FR_OPLIB_SLICING_H

#include "ops/compose.h"

/* Requires that a size is not negative, and returns it in a form that shows this. */
fr_dim fr_as_extent(fr_builder *b, fr_dim size);

/* fr_reshape, where the size of axis `open` is what the others leave. It may be -1 for none. */
fr_val fr_reshape_open(fr_builder *b, fr_val x, fr_shape shape, int open);

/* x[start:end:step] along an axis. Negative bounds count from the end, and all are clamped. */
fr_val fr_slice_clamped(fr_builder *b, fr_val x, int axis, fr_dim start, fr_dim end, fr_dim step);

/* Consecutive pieces, whose lengths are required to add up to the axis. */
void fr_split(fr_builder *b, fr_val x, int axis, int count, const fr_dim *lengths, fr_val *pieces);

/* x with `part` in the place of as many elements from `start` on, which must exist. */
fr_val fr_replace_slice(fr_builder *b, fr_val x, int axis, fr_dim start, fr_val part);

/* Joins tensors along a new axis. */
fr_val fr_stack(fr_builder *b, int count, const fr_val *parts, int axis);

typedef enum fr_padding { FR_PAD_CONSTANT, FR_PAD_REFLECT, FR_PAD_EDGE, FR_PAD_WRAP } fr_padding;

/* A negative amount crops. The scalar `fill` is for FR_PAD_CONSTANT alone. An axis of open size is
 * required to be longer than a constant amount that it reflects. */
fr_val fr_pad_mode(fr_builder *b, fr_val x, fr_padding mode, fr_val fill, fr_shape before,
                   fr_shape after);

/* `repeats` has an entry for each axis. */
fr_val fr_tile(fr_builder *b, fr_val x, fr_shape repeats);

/* int64[rows, columns]: which diagonal each element is on, counting up from the main one. */
fr_val fr_diagonal_numbers(fr_builder *b, fr_dim rows, fr_dim columns);

/* Zeroes what lies below (if `upper`) or above diagonal `k`, an int64 scalar, of the last axes. */
fr_val fr_triangle(fr_builder *b, fr_val x, fr_val k, bool upper);

#endif
