/* The forms of indexing by data, over the primitives gather, scatter and nonzero. Indices are
 * treated as by fr_wrap_index, axis by axis. */
#ifndef FR_OPLIB_GATHER_SCATTER_H
#define FR_OPLIB_GATHER_SCATTER_H

#include "ops/compose.h"

/* result[i, j] = x[i, indices[i, j]], for axis 1. The operands have the same rank. */
fr_val fr_gather_elements(fr_builder *b, fr_val x, fr_val indices, int axis);
fr_val fr_scatter_elements(fr_builder *b, fr_val x, fr_val indices, fr_val updates, int axis,
                           fr_reduction kind);

/* The last axis of `indices`, which is static, holds positions along the first axes of x. The
 * first `batch_axes` axes of both go together. */
fr_val fr_gather_nd(fr_builder *b, fr_val x, fr_val indices, int batch_axes);
fr_val fr_scatter_nd(fr_builder *b, fr_val x, fr_val indices, fr_val updates, fr_reduction kind);

/* int64[rank, count]: the coordinates of the elements that are not zero. */
fr_val fr_nonzero_coordinates(fr_builder *b, fr_val x);

/* bool, with a new axis of `depth`. An index outside 0 to depth - 1 sets nothing. */
fr_val fr_one_hot(fr_builder *b, fr_val indices, fr_dim depth, int axis);

/* int64[length]: for each position, how many of the int64 `cuts` are at or before it. They lie from
 * 0 to `length`. */
fr_val fr_segment_numbers(fr_builder *b, fr_val cuts, fr_dim length);

/* The k largest or smallest along an axis, best first. Returns their positions. */
fr_val fr_top_k_along(fr_builder *b, fr_val x, int axis, fr_dim k, bool largest);

/* The distinct slices of a tensor along one axis. All but `values` are int64 vectors. */
typedef struct fr_distinct {
    fr_val values;
    fr_val first;   /* where each value first occurs */
    fr_val inverse; /* for each slice of the operand, its value's number */
    fr_val counts;
} fr_distinct;

/* In rising order if `sorted`, and otherwise in order of first occurrence. */
fr_distinct fr_unique(fr_builder *b, fr_val x, int axis, bool sorted);

#endif
