#include "ops/cache.h"

#include "ops/compose.h"

static void update_cache_infer(fr_builder *b, fr_node *n) {
    const fr_update_cache_attrs *attrs = n->attrs;
    if (!fr_expect_operands(b, n, 3)) return;
    fr_val cache = n->in[0], fresh = n->in[1], starts = n->in[2];
    if (!fr_expect_rank(b, cache, "the cache", 4) || !fr_expect_rank(b, fresh, "the new rows", 4) ||
        !fr_expect_same_dtype(b, n, cache, fresh) ||
        !fr_expect_dtype_in(b, n, fr_dtype_of(cache), FR_MOVABLE) ||
        !fr_expect_size(b, attrs->capacity, "the capacity"))
        return;
    fr_type type = fresh->type;
    type.shape.at[2] = fr_extent(cache, 2);
    fr_expect_shape(b, cache, "the cache", type.shape);
    fr_expect_dtype(b, starts, "the lengths", FR_I64);
    fr_expect_shape(b, starts, "the lengths", FR_SHAPE(fr_extent(fresh, 0)));
    type.shape.at[2] = attrs->capacity;
    fr_add_result(b, n, type);
}

/* Each row of the result is looked up among the cache's rows, the new ones, and a row of zeros. */
static void update_cache_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_update_cache_attrs *attrs = n->attrs;
    fr_val cache = n->in[0], fresh = n->in[1], start = fr_along(b, n->in[2], 0, 3);
    fr_dim old = fr_extent(cache, 2), count = fr_extent(fresh, 2), zeros = fr_dim_add(old, count);
    fr_val all = fr_concat(b, 2, (fr_val[]){cache, fresh}, 2);
    all = fr_pad_axis(b, all, 2, fr_int(b, 0), fr_int(b, 1), 0);

    fr_val row = fr_positions(b, attrs->capacity, 2, 3), past_start = fr_sub(b, row, start);
    fr_val is_kept = fr_lt(b, row, attrs->clears_rest ? start : fr_from_size(b, old));
    fr_val is_new = fr_and(b, fr_le(b, start, row), fr_lt(b, past_start, fr_from_size(b, count)));
    fr_val source = fr_select(b, is_new, fr_add(b, past_start, fr_from_size(b, old)),
                              fr_select(b, is_kept, row, fr_from_size(b, zeros)));
    out[0] = fr_rows_of_each_head(b, all, source);
}

const fr_op fr_op_update_cache = {
    .name = "update_cache",
    FR_ATTRS(fr_update_cache_attrs, FR_FIELD(fr_update_cache_attrs, capacity, DIM),
             FR_FIELD(fr_update_cache_attrs, clears_rest, BOOL)),
    .infer = update_cache_infer,
    .expand = update_cache_expand,
};

fr_val fr_update_cache(fr_builder *b, fr_val cache, fr_val fresh, fr_val starts,
                       fr_update_cache_attrs attrs) {
    return FR_APPLY(b, &fr_op_update_cache, &attrs, cache, fresh, starts);
}

fr_val fr_rows_of_each_head(fr_builder *b, fr_val x, fr_val rows) {
    fr_dim batch = fr_extent(x, 0), heads = fr_extent(x, 1);
    fr_val head =
        fr_reshape(b, fr_iota(b, fr_dim_mul(batch, heads)), FR_SHAPE(batch, heads, fr_int(b, 1)));
    fr_val first = fr_mul(b, head, fr_from_size(b, fr_extent(x, 2)));
    return fr_gather(b, fr_merge_axes(b, x, 0, 3), fr_add(b, first, rows), 0);
}
