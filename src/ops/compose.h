/* Small helpers for building composite operators. It includes the headers of the usual
 * primitives. */
#ifndef FR_OPS_COMPOSE_H
#define FR_OPS_COMPOSE_H

#include "ops/data_movement.h"
#include "ops/elementwise.h"
#include "ops/expect.h"
#include "ops/view.h"

/* whole / divisor, with a requirement that the division is exact. `what` names `whole` in the
 * message. */
fr_dim fr_divide_evenly(fr_builder *b, fr_dim whole, fr_dim divisor, const char *what);

/* ---- Shorthands. */

/* Casts a 16-bit float to float32, and returns any other value unchanged. */
fr_val fr_widen(fr_builder *b, fr_val x);

fr_val fr_flattened(fr_builder *b, fr_val x); /* as a vector */
fr_val fr_scalar_like(fr_builder *b, fr_val x, double value);
fr_val fr_size_as(fr_builder *b, fr_dim size, fr_dtype dtype); /* a scalar */

fr_val fr_and(fr_builder *b, fr_val x, fr_val y);
fr_val fr_or(fr_builder *b, fr_val x, fr_val y);
fr_val fr_not(fr_builder *b, fr_val x);
fr_val fr_one_minus(fr_builder *b, fr_val x);
fr_val fr_select_or(fr_builder *b, fr_val condition, fr_val yes, double no);

/* x * scale + shift. Either may be NULL. */
fr_val fr_scale_shift(fr_builder *b, fr_val x, fr_val scale, fr_val shift);

/* The mean of a float tensor. The reduced axes stay, with size 1. */
fr_val fr_mean(fr_builder *b, fr_val x, fr_axes axes);

/* The axes from `begin` up to `end`. */
static inline fr_axes fr_axis_range(int begin, int end) { return FR_AXIS(end) - FR_AXIS(begin); }

/* Reshapes `v` to `rank` axes, with all its elements along `axis` and the other sizes 1. */
fr_val fr_along(fr_builder *b, fr_val v, int axis, int rank);

/* The int64 values 0 to count - 1, along `axis` of a tensor of `rank` whose other sizes are 1. */
fr_val fr_positions(fr_builder *b, fr_dim count, int axis, int rank);

fr_val fr_pad_axis(fr_builder *b, fr_val x, int axis, fr_dim before, fr_dim after, double fill);

/* Repeats each element of an axis: a, a, b, b, ... */
fr_val fr_repeat_each(fr_builder *b, fr_val x, int axis, fr_dim times);

/* The one element of `v`, rounded towards zero, as a size. The run fails with `message` unless it
 * is from 0 to FR_MAX_EXTENT. */
fr_dim fr_read_extent(fr_builder *b, fr_val v, const char *message);

/* Like fr_wrap_index, except that a negative index also fails the run. */
fr_val fr_checked_index(fr_builder *b, fr_val index, fr_dim size);

#endif
