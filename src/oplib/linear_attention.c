#include "oplib/linear_attention.h"

#include "ops/compose.h"
#include "ops/control.h"
#include "ops/matmul.h"

static fr_val token(fr_builder *b, fr_val x, fr_dim t) {
    return fr_narrow(b, fr_widen(b, x), 2, t, fr_int(b, 1));
}

/* Updates the state for token t, and returns q times the new state, as [batch, heads, width].
 *
 * The state is far larger than a token, so one product reads it for both q and k, before one pass
 * writes it. With d = exp(decay), the result is q (d S + k' u) = (q d) S + (q k') u. */
static fr_val advance(fr_builder *b, const fr_linear_attention_operands *in, fr_val *state,
                      fr_dim t) {
    fr_val k = token(b, in->k, t), u = token(b, in->v, t), q = token(b, in->q, t);
    fr_dim heads = fr_extent(k, 1), one = fr_int(b, 1);
    fr_dim group = fr_divide_evenly(b, fr_extent(q, 1), heads, "the number of query heads");
    q = fr_reshape(b, q, FR_SHAPE(fr_extent(q, 0), heads, group, fr_extent(q, 3)));
    fr_val decay = in->decay ? fr_unary(b, &fr_op_exp, token(b, in->decay, t)) : NULL;
    fr_val readers = in->rate ? fr_concat(b, 2, (fr_val[]){q, k}, 2) : q;
    fr_val read = fr_matmul(b, fr_scale_shift(b, readers, decay, NULL), *state);
    if (in->rate)
        u = fr_mul(b, token(b, in->rate, t), fr_sub(b, u, fr_narrow(b, read, 2, group, one)));
    fr_val overlap = fr_reduce(b, FR_SUM, fr_mul(b, q, k), FR_AXIS(3));
    fr_val y = fr_scale_shift(b, overlap, u, fr_narrow(b, read, 2, fr_int(b, 0), group));
    if (decay) *state = fr_mul(b, *state, fr_move_axis(b, decay, 2, 3));
    *state = fr_scale_shift(b, fr_move_axis(b, k, 2, 3), u, *state);
    return fr_merge_axes(b, y, 1, 3);
}

fr_val fr_linear_attention(fr_builder *b, fr_linear_attention_operands in, double scale,
                           fr_val *state, fr_val *history) {
    *state = b->placeholder;
    if (!fr_expect_float(b, in.q, "the query") || !fr_expect_rank(b, in.q, "the query", 4) ||
        !fr_expect_rank(b, in.v, "the value", 4))
        return b->placeholder;
    fr_dim batch = fr_extent(in.q, 0), tokens = fr_extent(in.q, 2), heads = fr_extent(in.v, 1);
    fr_shape keys = FR_SHAPE(batch, heads, tokens, fr_extent(in.q, 3));
    fr_shape states = FR_SHAPE(batch, heads, keys.at[3], fr_extent(in.v, 3));
    fr_shape rates = FR_SHAPE(batch, heads, tokens, fr_int(b, 1));
    fr_expect_shape(b, in.k, "the key", keys);
    fr_expect_shape(b, in.v, "the value", FR_SHAPE(batch, heads, tokens, states.at[3]));
    if (in.decay && fr_expect_broadcast(b, in.decay, "the decay", keys))
        in.decay = fr_broadcast(b, in.decay, keys);
    if (in.rate && fr_expect_broadcast(b, in.rate, "the rate", rates))
        in.rate = fr_broadcast(b, in.rate, rates);
    if (!in.state) in.state = fr_full(b, fr_dtype_of(in.q), states, 0);
    fr_val s = fr_widen(b, in.state);
    if (!fr_expect_shape(b, s, "the state", states)) return b->placeholder;

    fr_loop loop = fr_loop_begin(b, tokens);
    s = fr_loop_carry(b, &loop, s, 0);
    fr_val y = fr_mul_scalar(b, advance(b, &in, &s, loop.attrs.index), scale);
    fr_val results[] = {s, y, fr_cast(b, s, fr_dtype_of(in.state))};
    fr_node *node = fr_loop_end(b, &loop, NULL, NULL, history ? 3 : 2, results);
    if (history) *history = fr_move_axis(b, fr_result(b, node, 2), 0, 1);
    *state = fr_cast(b, fr_result(b, node, 0), fr_dtype_of(in.state));
    return fr_cast(b, fr_move_axis(b, fr_result(b, node, 1), 0, 2), fr_dtype_of(in.q));
}
