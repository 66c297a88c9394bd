/* Sizes that pass through floats. Exporters write ceil(height / 7) * 7 or int(width * 0.5) with
 * casts, and these functions see through them, so that the result is still a symbolic size.
 *
 * They follow only steps that floats do exactly, taking sizes to be below 2^24 as float32 needs. */
#ifndef FR_OPLIB_FLOAT_SIZES_H
#define FR_OPLIB_FLOAT_SIZES_H

#include "ops/table.h"

/* A float of one element as a size, if it is known to be a whole number; or NULL. */
fr_dim fr_whole_size(fr_builder *b, fr_val v);

/* fr_cast, which gives sizes where it can. */
fr_val fr_cast_keeping_sizes(fr_builder *b, fr_val x, fr_dtype to);

#endif
