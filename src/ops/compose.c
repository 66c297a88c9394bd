#include "ops/compose.h"

#include "ops/control.h"
#include "runtime/abi.h"

fr_dim fr_divide_evenly(fr_builder *b, fr_dim whole, fr_dim divisor, const char *what) {
    if (fr_dim_equal(whole, divisor) == FR_YES) return fr_int(b, 1);
    fr_dim part = fr_dim_div(whole, divisor);
    fr_require(b, fr_dim_eq(fr_dim_mul(part, divisor), whole),
               fr_format(b->arena, "%s, {}, is not a multiple of {}", what),
               FR_SHAPE(whole, divisor));
    return part;
}

fr_val fr_widen(fr_builder *b, fr_val x) {
    return fr_is_half(fr_dtype_of(x)) ? fr_cast(b, x, FR_F32) : x;
}

fr_val fr_flattened(fr_builder *b, fr_val x) { return fr_merge_axes(b, x, 0, fr_rank(x)); }

fr_val fr_scalar_like(fr_builder *b, fr_val x, double value) {
    return fr_scalar(b, fr_dtype_of(x), value);
}

fr_val fr_size_as(fr_builder *b, fr_dim size, fr_dtype dtype) {
    return fr_cast(b, fr_from_size(b, size), dtype);
}

fr_val fr_and(fr_builder *b, fr_val x, fr_val y) { return fr_binary(b, &fr_op_bit_and, x, y); }
fr_val fr_or(fr_builder *b, fr_val x, fr_val y) { return fr_binary(b, &fr_op_bit_or, x, y); }
fr_val fr_not(fr_builder *b, fr_val x) { return fr_unary(b, &fr_op_invert, x); }
fr_val fr_one_minus(fr_builder *b, fr_val x) { return fr_sub(b, fr_scalar_like(b, x, 1), x); }

fr_val fr_select_or(fr_builder *b, fr_val condition, fr_val yes, double no) {
    return fr_select(b, condition, yes, fr_scalar_like(b, yes, no));
}

fr_val fr_scale_shift(fr_builder *b, fr_val x, fr_val scale, fr_val shift) {
    if (scale) x = fr_mul(b, x, scale);
    return shift ? fr_add(b, x, shift) : x;
}

fr_val fr_mean(fr_builder *b, fr_val x, fr_axes axes) {
    fr_dim count = fr_int(b, 1);
    for (int axis = 0; axis < fr_rank(x); axis++)
        if (axes & FR_AXIS(axis)) count = fr_dim_mul(count, fr_extent(x, axis));
    fr_val sum = fr_reduce(b, FR_SUM, fr_widen(b, x), axes);
    return fr_cast(b, fr_div(b, sum, fr_size_as(b, count, fr_dtype_of(sum))), fr_dtype_of(x));
}

static fr_shape uniform_shape(fr_builder *b, int rank, int64_t size) {
    fr_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) shape.at[axis] = fr_int(b, size);
    return shape;
}

fr_val fr_along(fr_builder *b, fr_val v, int axis, int rank) {
    if (rank > FR_MAX_RANK)
        return fr_build_fail(b, FR_E_LIMIT, "a tensor has more than %d axes", FR_MAX_RANK);
    fr_shape shape = uniform_shape(b, rank, 1);
    shape.at[axis] = fr_elements(b, v);
    return fr_reshape(b, v, shape);
}

fr_val fr_positions(fr_builder *b, fr_dim count, int axis, int rank) {
    return fr_along(b, fr_iota(b, count), axis, rank);
}

fr_val fr_pad_axis(fr_builder *b, fr_val x, int axis, fr_dim before, fr_dim after, double fill) {
    if (fr_dim_is(before, 0) && fr_dim_is(after, 0)) return x;
    fr_shape low = uniform_shape(b, fr_rank(x), 0), high = low;
    low.at[axis] = before;
    high.at[axis] = after;
    return fr_pad(b, x, fr_scalar_like(b, x, fill), low, high);
}

fr_val fr_repeat_each(fr_builder *b, fr_val x, int axis, fr_dim times) {
    x = fr_unsqueeze(b, x, FR_AXIS(axis + 1));
    if (fr_failed(b)) return x;
    fr_shape shape = x->type.shape;
    shape.at[axis + 1] = times;
    return fr_merge_axes(b, fr_broadcast(b, x, shape), axis, axis + 2);
}

fr_dim fr_read_extent(fr_builder *b, fr_val v, const char *message) {
    const fr_dim *size = fr_sizes_of(b, fr_reshape(b, fr_cast(b, v, FR_I64), (fr_shape){0}));
    if (!size) return fr_int(b, 0);
    fr_dim extent = fr_dim_maxi(fr_dim_mini(*size, FR_MAX_EXTENT), 0);
    fr_require(b, fr_dim_eq(extent, *size), message, (fr_shape){0});
    return extent;
}

fr_val fr_checked_index(fr_builder *b, fr_val index, fr_dim size) {
    /* A negative index is moved below -size, where wrap_index rejects it. */
    index = fr_cast(b, index, FR_I64);
    fr_val negative = fr_lt(b, index, fr_scalar_like(b, index, 0));
    fr_val below = fr_sub(b, index, fr_from_size(b, size));
    return fr_wrap_index(b, fr_select(b, negative, below, index), size);
}
