/* The matrix product. */
#ifndef FR_OPS_MATMUL_H
#define FR_OPS_MATMUL_H

#include "ops/table.h"

/* x[..., m, k] times y[..., k, n], of one numeric type. Both have rank 2 or more, and the leading
 * axes broadcast. */
fr_val fr_matmul(fr_builder *b, fr_val x, fr_val y);

#endif
