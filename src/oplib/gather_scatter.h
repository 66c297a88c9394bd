/* The variants of gather and scatter that model formats have, and other operators that take or give
 * indices: one-hot, top-k and unique. They are built from ops/data_movement.h. Indices are treated
 * as by fr_wrap_index, axis by axis. */
#ifndef FR_OPLIB_GATHER_SCATTER_H
#define FR_OPLIB_GATHER_SCATTER_H

#include "ops/compose.h"

/* result[i, j] = x[i, indices[i, j]], for axis 1. The operands have the same rank. */
fr_val fr_gather_elements(fr_builder *b, fr_val x, fr_val indices, int axis);
fr_val fr_scatter_elements(fr_builder *b, fr_val x, fr_val indices, fr_val updates, int axis,
                           fr_reduction kind);

/* The last axis of `indices`, which is static, holds coordinates along the first axes of x. The
 * first `batch_axes` axes are batch axes, which x and `indices` share. */
fr_val fr_gather_nd(fr_builder *b, fr_val x, fr_val indices, int batch_axes);
fr_val fr_scatter_nd(fr_builder *b, fr_val x, fr_val indices, fr_val updates, fr_reduction kind);

/* Scatters that leave in each element the mean of itself and its updates. Integers round down. */
fr_val fr_scatter_elements_mean(fr_builder *b, fr_val x, fr_val indices, fr_val updates, int axis);
fr_val fr_scatter_nd_mean(fr_builder *b, fr_val x, fr_val indices, fr_val updates);

/* int64[rank, count]: the coordinates of the elements that are not zero. */
fr_val fr_nonzero_coordinates(fr_builder *b, fr_val x);

/* A bool tensor with a new axis of size `depth`, true at each index. An index outside 0 to depth -
 * 1 sets nothing. */
fr_val fr_one_hot(fr_builder *b, fr_val indices, fr_dim depth, int axis);

/* int64[length]: for each position, how many of the int64 `cuts` are at or before it. The cuts lie
 * from 0 to `length`. */
fr_val fr_segment_numbers(fr_builder *b, fr_val cuts, fr_dim length);

/* The positions of the k largest or smallest elements along an axis, best first. */
fr_val fr_top_k_along(fr_builder *b, fr_val x, int axis, fr_dim k, bool largest);

/* The distinct slices of a tensor along one axis. All but `values` are int64 vectors. */
typedef struct fr_distinct {
    fr_val values;
    fr_val first;   /* where each value first occurs */
    fr_val inverse; /* for each slice of the operand, its position in `values` */
    fr_val counts;
} fr_distinct;

/* The values are in ascending order if `sorted`, and otherwise in order of first occurrence. */
fr_distinct fr_unique(fr_builder *b, fr_val x, int axis, bool sorted);

/* Like fr_unique, but only equal neighbours are merged. */
fr_distinct fr_unique_consecutive(fr_builder *b, fr_val x, int axis);

#endif
