/* Sizes that are computed in floats. Exporters write ceil(height / 7) * 7 or int(width * 0.5) with
 * casts to and from float. These functions follow that arithmetic, so that the result is still a
 * symbolic size.
 *
 * They follow only operations that are exact in floating point, and speculate (ir/speculate.h)
 * that the sizes are small enough for that: below 2^24 in float32. */
#ifndef FR_OPLIB_FLOAT_SIZES_H
#define FR_OPLIB_FLOAT_SIZES_H

#include "ops/table.h"

/* The value of a one-element float tensor as a size, if it is known to be an integer; otherwise
 * NULL. */
fr_dim fr_whole_size(fr_builder *b, fr_val v);

/* Like fr_cast, but gives a tensor of sizes where it can. */
fr_val fr_cast_keeping_sizes(fr_builder *b, fr_val x, fr_dtype to);

#endif
