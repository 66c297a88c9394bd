/* Rotary position embedding. The 16-bit floats compute in float32. */
#ifndef FR_OPLIB_ROTARY_H
#define FR_OPLIB_ROTARY_H

#include "ops/table.h"

/* Rotates pairs among the first elements of each token of x[batch, heads, tokens, width]:
 * neighbours if `interleaved`, or else one from each half. `cos` and `sin` are [batch or 1, tokens,
 * pairs]. */
fr_val fr_rotate_pairs(fr_builder *b, fr_val x, fr_val cos, fr_val sin, bool interleaved);

#endif
