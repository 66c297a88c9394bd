#include "oplib/linear_algebra.h"

#include "oplib/einsum.h"
#include "ops/compose.h"
#include "ops/control.h"
#include "ops/matmul.h"

fr_val fr_transpose_matrices(fr_builder *b, fr_val x) {
    if (!fr_expect_rank_within(b, x, "a matrix to transpose", 2, FR_MAX_RANK))
        return b->placeholder;
    return fr_move_axis(b, x, fr_rank(x) - 2, fr_rank(x) - 1);
}

static fr_val scaled(fr_builder *b, fr_val x, double factor) {
    if (factor == 1) return x;
    fr_dtype dtype = fr_dtype_of(x);
    return fr_cast(b, fr_mul_scalar(b, fr_is_float(dtype) ? x : fr_cast(b, x, FR_F64), factor),
                   dtype);
}

fr_val fr_gemm(fr_builder *b, fr_val x, fr_val y, fr_val c, double alpha, double beta) {
    if (!fr_expect_rank(b, y, "the second factor", 2)) return b->placeholder;
    fr_val result = scaled(b, fr_widen(b, fr_matmul_numpy(b, x, y)), alpha);
    if (c && beta != 0 && fr_expect_broadcast(b, c, "the bias", result->type.shape))
        result = fr_add(b, result, scaled(b, fr_widen(b, c), beta));
    return fr_cast(b, result, fr_dtype_of(x));
}

/* For each matrix of a[batch, n, m], the row from k on with the largest element in column k. */
static fr_val find_pivot(fr_builder *b, fr_val a, fr_dim k) {
    fr_val is_left = fr_le(b, fr_from_size(b, k), fr_positions(b, fr_extent(a, 1), 1, 3));
    fr_val sizes = fr_unary(b, &fr_op_abs, fr_narrow(b, a, 2, k, fr_int(b, 1)));
    return fr_reduce(b, FR_ARGMAX, fr_select_or(b, is_left, sizes, -1), FR_AXIS(1));
}

/* Step k of Gaussian elimination with partial pivoting, on a[batch, n, n]. Multiplies `*product` by
 * the pivot, negated if rows were swapped. Later steps never read the rows up to k, so those may be
 * left with any values. */
static fr_val eliminate(fr_builder *b, fr_val a, fr_dim k, fr_val *product) {
    fr_dim one = fr_int(b, 1);
    fr_val row = fr_positions(b, fr_extent(a, 1), 1, 3), step = fr_from_size(b, k);
    fr_val best = find_pivot(b, a, k);
    fr_val chosen = fr_eq(b, row, best);
    fr_val pivot_row = fr_reduce(b, FR_SUM, fr_select_or(b, chosen, a, 0), FR_AXIS(1));
    fr_val pivot = fr_narrow(b, pivot_row, 2, k, one);
    *product = fr_mul(b, *product,
                      fr_select(b, fr_eq(b, best, step), pivot, fr_unary(b, &fr_op_neg, pivot)));

    a = fr_select(b, chosen, fr_narrow(b, a, 1, k, one), a);
    fr_val regular = fr_not(b, fr_eq(b, pivot, fr_scalar_like(b, pivot, 0)));
    fr_val factors = fr_select_or(b, regular, fr_div(b, fr_narrow(b, a, 2, k, one), pivot), 0);
    return fr_sub(b, a, fr_mul(b, factors, pivot_row));
}

/* x[..., n, n] as [batch, n, n], in float32 or wider. */
static fr_val square_matrices(fr_builder *b, fr_val x) {
    if (!fr_expect_float(b, x, "the input") ||
        !fr_expect_rank_within(b, x, "the input", 2, FR_MAX_RANK))
        return b->placeholder;
    fr_dim n = fr_require_equal(b, fr_extent(x, -1), fr_extent(x, -2), "the sides of the matrix");
    fr_dim batch = fr_shape_product(b->algebra, &x->type.shape, 0, fr_rank(x) - 2);
    return fr_reshape(b, fr_widen(b, x), FR_SHAPE(batch, n, n));
}

fr_val fr_determinant(fr_builder *b, fr_val x) {
    fr_val a = square_matrices(b, x);
    if (fr_failed(b)) return b->placeholder;
    fr_shape leading = x->type.shape;
    leading.rank -= 2;
    fr_dim batch = fr_extent(a, 0), n = fr_extent(a, 1), one = fr_int(b, 1);
    fr_val product = fr_full(b, fr_dtype_of(a), FR_SHAPE(batch, one, one), 1);
    if (fr_failed(b)) return b->placeholder;

    fr_loop loop = fr_loop_begin(b, n);
    product = fr_loop_carry(b, &loop, product, 0);
    a = eliminate(b, fr_loop_carry(b, &loop, a, 0), loop.attrs.index, &product);
    product = fr_result(b, fr_loop_end(b, &loop, NULL, NULL, 2, (fr_val[]){product, a}), 0);
    return fr_cast(b, fr_reshape(b, product, leading), fr_dtype_of(x));
}

/* Step k of Gauss-Jordan elimination with partial pivoting, on a[batch, n, m]: afterwards column k
 * is that of the identity. */
static fr_val clear_column(fr_builder *b, fr_val a, fr_dim k) {
    fr_dim one = fr_int(b, 1);
    fr_val row = fr_positions(b, fr_extent(a, 1), 1, 3);
    fr_val chosen = fr_eq(b, row, find_pivot(b, a, k));
    fr_val pivot_row = fr_reduce(b, FR_SUM, fr_select_or(b, chosen, a, 0), FR_AXIS(1));
    pivot_row = fr_div(b, pivot_row, fr_narrow(b, pivot_row, 2, k, one));
    a = fr_select(b, chosen, fr_narrow(b, a, 1, k, one), a);
    a = fr_sub(b, a, fr_mul(b, fr_narrow(b, a, 2, k, one), pivot_row));
    return fr_select(b, fr_eq(b, row, fr_from_size(b, k)), pivot_row, a);
}

/* The row operations that turn x into the identity turn the identity beside it into the inverse. */
fr_val fr_inverse(fr_builder *b, fr_val x) {
    fr_val a = square_matrices(b, x);
    if (fr_failed(b)) return b->placeholder;
    fr_dim n = fr_extent(a, 1);
    fr_val diagonal = fr_eq(b, fr_positions(b, n, 1, 3), fr_positions(b, n, 2, 3));
    fr_val identity = fr_broadcast(b, fr_cast(b, diagonal, fr_dtype_of(a)), a->type.shape);
    a = fr_concat(b, 2, (fr_val[]){a, identity}, 2);
    if (fr_failed(b)) return b->placeholder;

    fr_loop loop = fr_loop_begin(b, n);
    a = clear_column(b, fr_loop_carry(b, &loop, a, 0), loop.attrs.index);
    a = fr_result(b, fr_loop_end(b, &loop, NULL, NULL, 1, &a), 0);
    return fr_cast(b, fr_reshape(b, fr_narrow(b, a, 2, n, n), x->type.shape), fr_dtype_of(x));
}
