/* The operators that move elements but are not views: concat, pad, gather and scatter; and iota and
 * nonzero, which make indices. The variants that model formats have are in
 * oplib/gather_scatter.h. */
#ifndef FR_OPS_DATA_MOVEMENT_H
#define FR_OPS_DATA_MOVEMENT_H

#include "ops/reduce.h"

typedef struct fr_iota_attrs {
    fr_dim count;
} fr_iota_attrs;

typedef struct fr_axis_attrs {
    int axis;
} fr_axis_attrs; /* concat, gather */

typedef struct fr_scatter_attrs {
    fr_reduction kind; /* sum, product, max, min or last */
} fr_scatter_attrs;

typedef struct fr_pad_attrs {
    fr_shape before, after;
} fr_pad_attrs;

/* int64[count]: 0, 1, 2, ... */
fr_val fr_iota(fr_builder *b, fr_dim count);

fr_val fr_concat(fr_builder *b, int count, const fr_val *parts, int axis);

/* NumPy's take: the indices' axes replace `axis`. Indices are treated as by fr_wrap_index. */
fr_val fr_gather(fr_builder *b, fr_val x, fr_val indices, int axis);

/* A copy of x[rows, width] in which, for each i in order, row indices[i] is combined with
 * updates[i, :]. `indices` is int64[n], and is treated as by fr_wrap_index. */
fr_val fr_scatter(fr_builder *b, fr_val x, fr_val indices, fr_val updates, fr_reduction kind);

/* The positions of the true elements of a bool[n], as int64[count], where `count` is a new late
 * symbol. */
fr_val fr_nonzero(fr_builder *b, fr_val mask);

/* Surrounds x with the scalar `fill`. The amounts must not be negative. It is a composite, which
 * expands to concat. */
fr_val fr_pad(fr_builder *b, fr_val x, fr_val fill, fr_shape before, fr_shape after);

#endif
