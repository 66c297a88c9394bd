/* Linear algebra that is built on matmul: transposed matrices, GEMM, determinants and inverses. */
#ifndef FR_OPLIB_LINEAR_ALGEBRA_H
#define FR_OPLIB_LINEAR_ALGEBRA_H

#include "ops/table.h"

/* Swaps the last two axes. */
fr_val fr_transpose_matrices(fr_builder *b, fr_val x);

/* alpha x y + beta c, for x[..., k] and y[k, n]. `c` is NULL or broadcasts to the product. */
fr_val fr_gemm(fr_builder *b, fr_val x, fr_val y, fr_val c, double alpha, double beta);

/* The determinant of each matrix in x[..., n, n]. */
fr_val fr_determinant(fr_builder *b, fr_val x);

/* The inverse of each matrix in x[..., n, n]. That of a singular one holds infinities or NaN. */
fr_val fr_inverse(fr_builder *b, fr_val x);

#endif
