/* Adaptive pooling: pooling to given spatial sizes. Along an axis of n inputs, result i of m covers
 * the inputs from floor(i n / m) up to ceil((i + 1) n / m). Images are [batch, channels,
 * spatial...]. */
#ifndef FR_OPLIB_ADAPTIVE_POOLING_H
#define FR_OPLIB_ADAPTIVE_POOLING_H

#include "ops/table.h"

fr_val fr_adaptive_average(fr_builder *b, fr_val x, fr_shape sizes);

/* `*positions` gets the position of each maximum, as fr_max_pool_positions numbers them. */
fr_val fr_adaptive_max(fr_builder *b, fr_val x, fr_shape sizes, fr_val *positions);

#endif
