/* The shorthands of view.h: views named for what they do to axes. */
#include "ops/expect.h"
#include "ops/view.h"

fr_val fr_narrow(fr_builder *b, fr_val x, int axis, fr_dim start, fr_dim count) {
    return fr_slice(b, x, axis, start, count, fr_int(b, 1));
}

fr_val fr_pick(fr_builder *b, fr_val x, int axis, fr_dim index) {
    if (!fr_expect_axis(b, axis, fr_rank(x))) return b->placeholder;
    return fr_squeeze(b, fr_narrow(b, x, axis, index, fr_int(b, 1)), FR_AXIS(axis));
}

fr_val fr_flip(fr_builder *b, fr_val x, int axis) {
    if (!fr_expect_axis(b, axis, fr_rank(x))) return b->placeholder;
    fr_dim size = fr_extent(x, axis);
    return fr_slice(b, x, axis, fr_dim_addi(size, -1), size, fr_int(b, -1));
}

fr_val fr_unsqueeze(fr_builder *b, fr_val x, fr_axes axes) {
    fr_shape shape = {fr_rank(x) + __builtin_popcount(axes)};
    if (!fr_expect_valid_rank(b, shape.rank) || !fr_expect_axes(b, axes, shape.rank))
        return b->placeholder;
    for (int k = 0, from = 0; k < shape.rank; k++)
        shape.at[k] = axes & FR_AXIS(k) ? fr_int(b, 1) : fr_extent(x, from++);
    return fr_reshape(b, x, shape);
}

fr_val fr_squeeze(fr_builder *b, fr_val x, fr_axes axes) {
    if (!fr_expect_axes(b, axes, fr_rank(x))) return b->placeholder;
    fr_shape shape = {0};
    for (int k = 0; k < fr_rank(x); k++) {
        fr_dim size = fr_extent(x, k);
        if (axes & FR_AXIS(k))
            fr_require(b, fr_dim_eqi(size, 1), "cannot remove axis {}, whose size is {} and not 1",
                       FR_SHAPE(fr_int(b, k), size));
        else
            shape.at[shape.rank++] = size;
    }
    return fr_reshape(b, x, shape);
}

fr_val fr_move_axis(fr_builder *b, fr_val x, int from, int to) {
    fr_ints perm = {fr_rank(x)};
    if (!fr_expect_axis(b, from, perm.count) || !fr_expect_axis(b, to, perm.count))
        return b->placeholder;
    for (int k = 0; k < perm.count; k++) {
        int other = k - (k > to);
        perm.at[k] = k == to ? from : other + (other >= from);
    }
    return fr_transpose(b, x, perm);
}

/* Reshapes, with `sizes` in place of the axes from `begin` up to `end`. */
static fr_val replace_axes(fr_builder *b, fr_val x, int begin, int end, fr_shape sizes) {
    if (!fr_expect_valid_rank(b, fr_rank(x) - (end - begin) + sizes.rank)) return b->placeholder;
    fr_shape shape = x->type.shape;
    shape.rank = begin;
    for (int k = 0; k < sizes.rank; k++) shape.at[shape.rank++] = sizes.at[k];
    for (int k = end; k < fr_rank(x); k++) shape.at[shape.rank++] = fr_extent(x, k);
    return fr_reshape(b, x, shape);
}

fr_val fr_merge_axes(fr_builder *b, fr_val x, int begin, int end) {
    if (begin < 0 || begin > end || end > fr_rank(x))
        return fr_build_fail(b, FR_E_SHAPE, "a tensor of rank %d has no axes from %d up to %d",
                             fr_rank(x), begin, end);
    fr_dim merged = fr_shape_product(b->algebra, &x->type.shape, begin, end);
    return replace_axes(b, x, begin, end, FR_SHAPE(merged));
}

fr_val fr_split_axis(fr_builder *b, fr_val x, int axis, fr_shape parts) {
    if (!fr_expect_axis(b, axis, fr_rank(x))) return b->placeholder;
    return replace_axes(b, x, axis, axis + 1, parts);
}

fr_val fr_with_rank(fr_builder *b, fr_val x, int rank) {
    if (!fr_expect_valid_rank(b, rank)) return b->placeholder;
    if (rank < fr_rank(x))
        return fr_build_fail(b, FR_E_SHAPE, "a tensor has %d axes where at most %d are expected",
                             fr_rank(x), rank);
    return fr_unsqueeze(b, x, FR_AXIS(rank - fr_rank(x)) - 1);
}

fr_val fr_full(fr_builder *b, fr_dtype dtype, fr_shape shape, double value) {
    return fr_broadcast(b, fr_scalar(b, dtype, value), shape);
}
