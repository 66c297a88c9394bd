#include "ops/expect.h"

bool fr_expect(fr_builder *b, bool condition, const char *message) {
    if (!condition) fr_build_fail(b, FR_E_SHAPE, "%s", message);
    return condition && !fr_failed(b);
}

static bool expect_present(fr_builder *b, fr_val v, const char *what) {
    if (!v) fr_build_fail(b, FR_E_SHAPE, "%s is missing", what);
    return v && !fr_failed(b);
}

bool fr_expect_rank_within(fr_builder *b, fr_val v, const char *what, int low, int high) {
    if (!expect_present(b, v, what)) return false;
    int rank = fr_rank(v);
    if (rank >= low && rank <= high) return true;
    if (low == high)
        fr_build_fail(b, FR_E_SHAPE, "%s must have rank %d, not %d", what, low, rank);
    else
        fr_build_fail(b, FR_E_SHAPE, "%s must have rank %d to %d, not %d", what, low, high, rank);
    return false;
}

bool fr_expect_rank(fr_builder *b, fr_val v, const char *what, int rank) {
    return fr_expect_rank_within(b, v, what, rank, rank);
}

static bool expect_type(fr_builder *b, fr_val v, const char *what, bool fits, const char *wanted) {
    if (fits) return true;
    fr_build_fail(b, FR_E_SHAPE, "%s must be %s, not %s", what, wanted,
                  fr_dtype_name(fr_dtype_of(v)));
    return false;
}

bool fr_expect_float(fr_builder *b, fr_val v, const char *what) {
    return expect_present(b, v, what) &&
           expect_type(b, v, what, fr_is_float(fr_dtype_of(v)), "of a float type");
}

bool fr_expect_dtype(fr_builder *b, fr_val v, const char *what, fr_dtype dtype) {
    return expect_present(b, v, what) &&
           expect_type(b, v, what, fr_dtype_of(v) == dtype, fr_dtype_name(dtype));
}

static bool expect_extents(fr_builder *b, fr_val v, const char *what, fr_shape shape, bool or_one) {
    if (!fr_expect_rank_within(b, v, what, or_one ? 0 : shape.rank, shape.rank)) return false;
    for (int axis = 0; axis < fr_rank(v); axis++) {
        fr_dim size = fr_extent(v, axis), wanted = shape.at[axis + shape.rank - fr_rank(v)];
        fr_dim fits = fr_dim_eq(size, wanted);
        if (or_one) fits = fr_dim_or(fits, fr_dim_eqi(size, 1));
        if (fr_dim_holds(fits) == FR_YES) continue;
        const char *message = fr_format(b->arena, "axis %d of %s must have size %s{}, not {}", axis,
                                        what, or_one ? "1 or " : "");
        fr_require(b, fits, message, FR_SHAPE(wanted, size));
    }
    return !fr_failed(b);
}

bool fr_expect_shape(fr_builder *b, fr_val v, const char *what, fr_shape shape) {
    return expect_extents(b, v, what, shape, false);
}

bool fr_expect_broadcast(fr_builder *b, fr_val v, const char *what, fr_shape shape) {
    return expect_extents(b, v, what, shape, true);
}

bool fr_expect_operands(fr_builder *b, const fr_node *n, int count) {
    if (n->n_in != count)
        fr_build_fail(b, FR_E_SHAPE, "%s takes %d operands, not %d", n->op->name, count, n->n_in);
    for (int i = 0; i < n->n_in; i++)
        if (!n->in[i]) fr_build_fail(b, FR_E_SHAPE, "operand %d of %s is absent", i, n->op->name);
    return !fr_failed(b);
}

static unsigned set_of(fr_dtype dtype) {
    if (fr_is_float(dtype)) return FR_FLOATS;
    if (fr_is_integer(dtype)) return FR_INTEGERS;
    if (dtype == FR_BOOL) return FR_BOOLS;
    return fr_dtype_bits(dtype) == 8 ? FR_BYTE_FLOATS : 0;
}

bool fr_expect_dtype_in(fr_builder *b, const fr_node *n, fr_dtype dtype, unsigned allowed) {
    const char *name = fr_dtype_name(dtype);
    if (!(set_of(dtype) & allowed))
        fr_build_fail(b, FR_E_SHAPE, "%s does not take %s", n->op->name,
                      name ? name : "an unknown type");
    return !fr_failed(b);
}

bool fr_expect_same_dtype(fr_builder *b, const fr_node *n, fr_val x, fr_val y) {
    if (fr_dtype_of(x) != fr_dtype_of(y))
        fr_build_fail(b, FR_E_SHAPE, "the operands of %s differ in type: %s and %s", n->op->name,
                      fr_dtype_name(fr_dtype_of(x)), fr_dtype_name(fr_dtype_of(y)));
    return !fr_failed(b);
}

bool fr_expect_index_dtype(fr_builder *b, fr_val indices) {
    fr_dtype dtype = fr_dtype_of(indices);
    if (dtype != FR_I32 && dtype != FR_I64)
        fr_build_fail(b, FR_E_SHAPE, "indices must be int32 or int64, not %s",
                      fr_dtype_name(dtype));
    return !fr_failed(b);
}

bool fr_expect_valid_rank(fr_builder *b, int rank) {
    if (rank < 0 || rank > FR_MAX_RANK)
        fr_build_fail(b, FR_E_LIMIT, "a tensor would have %d axes, and the limit is %d", rank,
                      FR_MAX_RANK);
    return !fr_failed(b);
}

bool fr_expect_axis(fr_builder *b, int axis, int rank) {
    if (axis < 0 || axis >= rank)
        fr_build_fail(b, FR_E_SHAPE, "a tensor of rank %d has no axis %d", rank, axis);
    return !fr_failed(b);
}

bool fr_expect_axes(fr_builder *b, fr_axes axes, int rank) {
    return axes ? fr_expect_axis(b, 31 - __builtin_clz(axes), rank) : !fr_failed(b);
}

bool fr_expect_size(fr_builder *b, fr_dim size, const char *what) {
    if (!size)
        fr_build_fail(b, FR_E_SHAPE, "%s is missing", what);
    else if (fr_dim_range(size).low < 0)
        fr_require(b, fr_dim_gei(size, 0), fr_format(b->arena, "%s is negative: {}", what),
                   FR_SHAPE(size));
    return !fr_failed(b);
}

bool fr_expect_sizes(fr_builder *b, const fr_shape *sizes, int rank, const char *what) {
    if (sizes->rank != rank)
        fr_build_fail(b, FR_E_SHAPE, "%s is given for %d axes, not %d", what, sizes->rank, rank);
    for (int k = 0; k < rank && !fr_failed(b); k++) fr_expect_size(b, sizes->at[k], what);
    return !fr_failed(b);
}
