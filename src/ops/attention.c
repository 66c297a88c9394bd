#include "ops/attention.h"

#include <math.h>

#include "ops/compose.h"
#include "ops/matmul.h"

fr_val fr_split_heads(fr_builder *b, fr_val x, int64_t heads) {
    if (!fr_expect_rank(b, x, "an input with packed heads", 3) ||
        !fr_expect(b, heads > 0, "the number of heads must be positive"))
        return b->placeholder;
    fr_dim width = fr_divide_evenly(b, fr_extent(x, 2), fr_int(b, heads), "the hidden size");
    return fr_move_axis(b, fr_split_axis(b, x, 2, FR_SHAPE(fr_int(b, heads), width)), 2, 1);
}

fr_val fr_merge_heads(fr_builder *b, fr_val x) {
    return fr_merge_axes(b, fr_move_axis(b, x, 1, 2), 2, 4);
}

static fr_dim heads_per_group(fr_builder *b, fr_val x, fr_val shared) {
    return fr_divide_evenly(b, fr_extent(x, 1), fr_extent(shared, 1), "the number of query heads");
}

/* The matmul of x and y, where each head of y serves several heads of x. Those heads are merged
 * into x's rows, so y need not be repeated. */
static fr_val grouped_product(fr_builder *b, fr_val x, fr_val y) {
    if (!fr_expect_rank(b, x, "the query", 4) || !fr_expect_rank(b, y, "the key or value", 4))
        return b->placeholder;
    fr_dim batch = fr_extent(x, 0), queries = fr_extent(x, 2);
    fr_dim rows = fr_dim_mul(heads_per_group(b, x, y), queries);
    fr_val grouped = fr_reshape(b, x, FR_SHAPE(batch, fr_extent(y, 1), rows, fr_extent(x, 3)));
    return fr_reshape(b, fr_matmul(b, grouped, y),
                      FR_SHAPE(batch, fr_extent(x, 1), queries, fr_extent(y, 3)));
}

fr_val fr_attention_scores(fr_builder *b, fr_val q, fr_val k, double scale) {
    if (!fr_expect_rank(b, k, "the key", 4)) return b->placeholder;
    fr_val scores = grouped_product(b, q, fr_move_axis(b, k, 2, 3));
    return scale == 1 ? scores : fr_mul_scalar(b, scores, scale);
}

fr_val fr_hide_future(fr_builder *b, fr_val scores, fr_dim causal) {
    fr_val last = fr_add(b, fr_positions(b, fr_extent(scores, 2), 2, 4), fr_from_size(b, causal));
    fr_val seen = fr_le(b, fr_positions(b, fr_extent(scores, 3), 3, 4), last);
    return fr_select_or(b, seen, scores, -INFINITY);
}

fr_val fr_attention_weights(fr_builder *b, fr_val scores, bool zero_empty_rows) {
    fr_val weights = fr_softmax(b, scores, 3, false);
    if (!zero_empty_rows) return weights;
    fr_val best = fr_reduce(b, FR_MAX, scores, FR_AXIS(3));
    fr_val empty = fr_eq(b, best, fr_scalar_like(b, best, -INFINITY));
    return fr_select_or(b, fr_not(b, empty), weights, 0);
}

fr_val fr_attention_mix(fr_builder *b, fr_val weights, fr_val v) {
    return grouped_product(b, weights, v);
}

fr_val fr_mask_to_bias(fr_builder *b, fr_val keep, fr_dtype dtype, double hidden) {
    return fr_select_or(b, keep, fr_scalar(b, dtype, 0), hidden);
}

static bool expect_heads(fr_builder *b, fr_val x, const char *what, fr_val q) {
    return fr_expect_rank(b, x, what, 4) && fr_expect_dtype(b, x, what, fr_dtype_of(q));
}

static void expect_extras(fr_builder *b, const fr_node *n) {
    const fr_attention_attrs *attrs = n->attrs;
    fr_attention_extras extras = fr_extras_of(n);
    fr_val q = n->in[0];
    fr_expect(b, attrs->window >= 0 && (attrs->causal || (!attrs->window && !extras.offsets)),
              "a window or offsets need causal attention");
    if (extras.offsets && fr_expect_dtype(b, extras.offsets, "the offsets", FR_I64))
        fr_expect_shape(b, extras.offsets, "the offsets", FR_SHAPE(fr_extent(q, 0)));
    if (extras.sinks && fr_expect_dtype(b, extras.sinks, "the sinks", fr_dtype_of(q)))
        fr_expect_shape(b, extras.sinks, "the sinks", FR_SHAPE(fr_extent(q, 1)));
}

static void attention_infer(fr_builder *b, fr_node *n) {
    if (!fr_expect(b, n->n_in == 4 || n->n_in == 6, "attention takes four operands, or six"))
        return;
    fr_val q = n->in[0], k = n->in[1], v = n->in[2], bias = n->in[3];
    if (!fr_expect_float(b, q, "the query") || !expect_heads(b, q, "the query", q) ||
        !expect_heads(b, k, "the key", q) || !expect_heads(b, v, "the value", q))
        return;
    fr_dim batch = fr_extent(q, 0), heads = fr_extent(q, 1), queries = fr_extent(q, 2);
    fr_dim key_heads = fr_extent(k, 1), keys = fr_extent(k, 2), width = fr_extent(v, 3);
    fr_expect_shape(b, k, "the key", FR_SHAPE(batch, key_heads, keys, fr_extent(q, 3)));
    fr_expect_shape(b, v, "the value", FR_SHAPE(batch, key_heads, keys, width));
    heads_per_group(b, q, k);
    if (bias && expect_heads(b, bias, "the mask", q))
        fr_expect_broadcast(b, bias, "the mask", FR_SHAPE(batch, heads, queries, keys));
    expect_extras(b, n);
    fr_add_result(b, n, (fr_type){fr_dtype_of(q), FR_SHAPE(batch, heads, queries, width)});
}

fr_val fr_add_bias(fr_builder *b, fr_val scores, fr_val bias, const fr_attention_attrs *attrs) {
    fr_val sum = fr_add(b, scores, fr_broadcast(b, bias, scores->type.shape));
    if (!attrs->bias_hides) return sum;
    return fr_select(b, fr_le(b, bias, fr_scalar_like(b, bias, fr_hiding_bias(attrs))), bias, sum);
}

fr_val fr_cap_scores(fr_builder *b, fr_val scores, double cap) {
    if (cap <= 0) return scores;
    return fr_mul_scalar(b, fr_unary(b, &fr_op_tanh, fr_mul_scalar(b, scores, 1 / cap)), cap);
}

/* Hides the keys that the window or the offsets put out of a query's sight. The part of a cache
 * that no query of its row sees may hold anything, so those values become 0. */
static void hide_unseen(fr_builder *b, const fr_node *n, fr_val *scores, fr_val *v) {
    const fr_attention_attrs *attrs = n->attrs;
    fr_val offsets = fr_extras_of(n).offsets, offset = fr_from_size(b, attrs->causal);
    fr_dim queries = fr_extent(*scores, 2), keys = fr_extent(*scores, 3);
    if (offsets) offset = fr_add(b, fr_along(b, offsets, 0, 4), offset);
    fr_val last = fr_add(b, fr_positions(b, queries, 2, 4), offset),
           key = fr_positions(b, keys, 3, 4);
    fr_val seen = fr_le(b, key, last);
    if (attrs->window)
        seen = fr_and(b, seen, fr_lt(b, fr_add_scalar(b, last, -attrs->window), key));
    *scores = fr_select_or(b, seen, *scores, -INFINITY);
    fr_val end = fr_add(b, offset, fr_from_size(b, queries));
    if (offsets) *v = fr_select_or(b, fr_lt(b, fr_positions(b, keys, 2, 4), end), *v, 0);
}

static fr_val weights_beside_sinks(fr_builder *b, fr_val scores, fr_val sinks) {
    fr_shape column = scores->type.shape;
    column.at[3] = fr_int(b, 1);
    fr_val parts[] = {scores, fr_broadcast(b, fr_along(b, fr_widen(b, sinks), 1, 4), column)};
    return fr_narrow(b, fr_softmax(b, fr_concat(b, 2, parts, 3), 3, false), 3, fr_int(b, 0),
                     fr_extent(scores, 3));
}

static void attention_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_attention_attrs *attrs = n->attrs;
    fr_attention_extras extras = fr_extras_of(n);
    fr_val q = fr_widen(b, n->in[0]), k = fr_widen(b, n->in[1]), v = fr_widen(b, n->in[2]);
    fr_val scores = fr_cap_scores(b, fr_attention_scores(b, q, k, attrs->scale), attrs->softcap);
    if (extras.bias) scores = fr_add_bias(b, scores, fr_widen(b, extras.bias), attrs);
    if (extras.offsets || attrs->window)
        hide_unseen(b, n, &scores, &v);
    else if (attrs->causal)
        scores = fr_hide_future(b, scores, attrs->causal);
    fr_val weights = extras.sinks ? weights_beside_sinks(b, scores, extras.sinks)
                                  : fr_attention_weights(b, scores, attrs->zero_empty_rows);
    out[0] = fr_cast(b, fr_attention_mix(b, weights, v), fr_dtype_of(n->in[0]));
}

const fr_op fr_op_attention = {
    .name = "attention",
    FR_ATTRS(fr_attention_attrs, FR_FIELD(fr_attention_attrs, scale, FLOAT),
             FR_FIELD(fr_attention_attrs, causal, DIM),
             FR_FIELD(fr_attention_attrs, zero_empty_rows, BOOL),
             FR_FIELD(fr_attention_attrs, bias_hides, BOOL),
             FR_OPTIONAL_FIELD(fr_attention_attrs, hiding_bias, FLOAT),
             FR_OPTIONAL_FIELD(fr_attention_attrs, softcap, FLOAT),
             FR_OPTIONAL_FIELD(fr_attention_attrs, window, INT)),
    .infer = attention_infer,
    .expand = attention_expand,
};

fr_val fr_attention(fr_builder *b, fr_val q, fr_val k, fr_val v, fr_val bias,
                    fr_attention_attrs attrs) {
    return FR_APPLY(b, &fr_op_attention, &attrs, q, k, v, bias);
}

fr_val fr_attention_with(fr_builder *b, fr_val q, fr_val k, fr_val v, fr_attention_extras extras,
                         fr_attention_attrs attrs) {
    if (!extras.offsets && !extras.sinks) return fr_attention(b, q, k, v, extras.bias, attrs);
    return FR_APPLY(b, &fr_op_attention, &attrs, q, k, v, extras.bias, extras.offsets,
                    extras.sinks);
}
