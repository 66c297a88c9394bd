/* NumPy's advanced indexing: x[i, :, j], where the subscripts are tensors.
 *
 * A subscript is NULL for a whole axis, a tensor of integers (treated as by fr_wrap_index), or a
 * bool mask that covers as many axes as its rank. The subscripts broadcast together. In the result,
 * their broadcast axes replace the indexed axes if those are adjacent, and otherwise come first. */
#ifndef FR_OPLIB_ADVANCED_INDEXING_H
#define FR_OPLIB_ADVANCED_INDEXING_H

#include "ops/compose.h"

fr_val fr_subscript(fr_builder *b, fr_val x, fr_vals subscripts);

/* x[subscripts] = values, combined with the old elements by `kind`. `values` broadcasts to the
 * shape that fr_subscript gives. */
fr_val fr_assign_subscript(fr_builder *b, fr_val x, fr_vals subscripts, fr_val values,
                           fr_reduction kind);

#endif
