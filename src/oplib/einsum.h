/* NumPy's matmul and einsum, built from fr_matmul. */
#ifndef FR_OPLIB_EINSUM_H
#define FR_OPLIB_EINSUM_H

#include "ops/compose.h"

/* fr_matmul, where either operand may also be a vector. */
fr_val fr_matmul_numpy(fr_builder *b, fr_val x, fr_val y);

/* Operands are contracted in pairs, from the left. */
fr_val fr_einsum(fr_builder *b, const char *equation, int count, const fr_val *operands);

#endif
