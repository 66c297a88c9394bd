/* NumPy's advanced indexing: x[i, :, j], where the subscripts are tensors.
 *
 * A subscript is NULL for a whole axis, integers (treated as by fr_wrap_index), or a bool mask over
 * as many axes as it has. They broadcast together. Their axes stand where the subscripts do if
 * those are neighbours, and otherwise first. */
#ifndef FR_OPLIB_ADVANCED_INDEXING_H
#define FR_OPLIB_ADVANCED_INDEXING_H

#include "ops/compose.h"

fr_val fr_subscript(fr_builder *b, fr_val x, fr_vals subscripts);

/* x with `values`, which broadcast to what fr_subscript gives, combined into those places. */
fr_val fr_assign_subscript(fr_builder *b, fr_val x, fr_vals subscripts, fr_val values,
                           fr_reduction kind);

#endif
