#include "ops/operands.h"

bool fr_check_operands(fr_builder *b, const fr_node *n, int count) {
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

bool fr_check_dtype(fr_builder *b, const fr_node *n, fr_dtype dtype, unsigned allowed) {
    const char *name = fr_dtype_name(dtype);
    if (!(set_of(dtype) & allowed))
        fr_build_fail(b, FR_E_SHAPE, "%s does not take %s", n->op->name,
                      name ? name : "an unknown type");
    return !fr_failed(b);
}

bool fr_check_same_dtype(fr_builder *b, const fr_node *n, fr_val x, fr_val y) {
    if (fr_dtype_of(x) != fr_dtype_of(y))
        fr_build_fail(b, FR_E_SHAPE, "the operands of %s differ in type: %s and %s", n->op->name,
                      fr_dtype_name(fr_dtype_of(x)), fr_dtype_name(fr_dtype_of(y)));
    return !fr_failed(b);
}

bool fr_check_index_dtype(fr_builder *b, fr_val indices) {
    fr_dtype dtype = fr_dtype_of(indices);
    if (dtype != FR_I32 && dtype != FR_I64)
        fr_build_fail(b, FR_E_SHAPE, "indices must be int32 or int64, not %s",
                      fr_dtype_name(dtype));
    return !fr_failed(b);
}

bool fr_check_rank(fr_builder *b, int rank) {
    if (rank < 0 || rank > FR_MAX_RANK)
        fr_build_fail(b, FR_E_LIMIT, "a tensor would have %d axes, and the limit is %d", rank,
                      FR_MAX_RANK);
    return !fr_failed(b);
}

bool fr_check_axis(fr_builder *b, int axis, int rank) {
    if (axis < 0 || axis >= rank)
        fr_build_fail(b, FR_E_SHAPE, "a tensor of rank %d has no axis %d", rank, axis);
    return !fr_failed(b);
}

bool fr_check_axes(fr_builder *b, fr_axes axes, int rank) {
    return axes ? fr_check_axis(b, 31 - __builtin_clz(axes), rank) : !fr_failed(b);
}

bool fr_check_size(fr_builder *b, fr_dim size, const char *what) {
    if (!size)
        fr_build_fail(b, FR_E_SHAPE, "%s is missing", what);
    else if (fr_dim_range(size).low < 0)
        fr_require(b, fr_dim_gei(size, 0), fr_format(b->arena, "%s is negative: {}", what),
                   FR_SHAPE(size));
    return !fr_failed(b);
}

bool fr_check_sizes(fr_builder *b, const fr_shape *sizes, int rank, const char *what) {
    if (sizes->rank != rank)
        fr_build_fail(b, FR_E_SHAPE, "%s is given for %d axes, not %d", what, sizes->rank, rank);
    for (int k = 0; k < rank && !fr_failed(b); k++) fr_check_size(b, sizes->at[k], what);
    return !fr_failed(b);
}
