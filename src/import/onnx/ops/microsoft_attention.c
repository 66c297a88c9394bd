/* ONNX Runtime's fused attention operators. */
#include "import/onnx/ops/attention.h"

#include <float.h>

#include "ops/compose.h"
#include "ops/matmul.h"

/* ---- Masks. */

/* Converts a mask of rank 1 to booleans. Its first `batch` entries are where each row's keys end.
 * If it has 2 * batch entries, the second half is where they start. If it has 3 * batch + 2, the
 * rest are redundant offsets. */
static fr_val keys_in_range(fr_builder *b, fr_val mask, fr_dim batch, fr_dim keys) {
    fr_dim length = fr_extent(mask, 0), has_starts = fr_dim_eq(length, fr_dim_muli(batch, 2));
    fr_dim has_offsets = fr_dim_eq(length, fr_dim_addi(fr_dim_muli(batch, 3), 2));
    fr_require(b, fr_dim_or(fr_dim_eq(length, batch), fr_dim_or(has_starts, has_offsets)),
               "a mask of {} entries does not suit a batch of {}", FR_SHAPE(length, batch));
    fr_val key = fr_iota(b, keys), bounds = fr_along(b, fr_cast(b, mask, FR_I64), 0, 4);
    fr_val keep = fr_lt(b, key, fr_narrow(b, bounds, 0, fr_int(b, 0), batch));
    if (fr_dim_equal(length, batch) == FR_YES || fr_dim_holds(has_starts) == FR_NO) return keep;
    fr_val starts = fr_narrow(b, bounds, 0, fr_dim_sub(length, batch), batch);
    return fr_and(b, keep, fr_le(b, fr_mul(b, starts, fr_from_size(b, has_starts)), key));
}

static fr_val visible_keys(fr_builder *b, fr_val mask, fr_dim batch, fr_dim keys) {
    if (!fr_expect_rank_within(b, mask, "the mask", 1, 3)) return b->placeholder;
    if (fr_rank(mask) == 1) return keys_in_range(b, mask, batch, keys);
    fr_val keep = fr_lt(b, fr_scalar_like(b, mask, 0), mask);
    if (fr_rank(mask) == 3) return fr_unsqueeze(b, keep, FR_AXIS(1));
    if (fr_dim_equal(fr_extent(mask, 1), keys) != FR_YES) /* a single column is ignored */
        keep = fr_or(b, keep, fr_size_as(b, fr_dim_eqi(fr_extent(mask, 1), 1), FR_BOOL));
    return fr_unsqueeze(b, keep, FR_AXIS(1) | FR_AXIS(2));
}

static fr_val with_future_lowest(fr_builder *b, fr_val penalty, fr_dim queries, fr_dim keys,
                                 fr_dim past) {
    fr_val last_seen = fr_add(b, fr_positions(b, queries, 2, 4), fr_from_size(b, past));
    return fr_select_or(b, fr_le(b, fr_iota(b, keys), last_seen), penalty, -FLT_MAX);
}

/* Attention with ONNX Runtime's masking: the mask adds `mask_filter_value` to a score, and the
 * causal mask adds the lowest float in its place. That excludes a later key altogether, unless the
 * filter is as low. */
static fr_val attend(fr_onnx_node *n, const fr_val qkv[3], fr_val mask, fr_val bias,
                     fr_dim causal) {
    fr_builder *b = n->b;
    fr_val q = qkv[0], k = qkv[1];
    if (!fr_expect_rank(b, k, "the key", 4)) return b->placeholder;
    double filter = fr_onnx_float(n, "mask_filter_value", -10000);
    if (!fr_onnx_flag(n, "unidirectional", false)) causal = NULL;
    if (mask) {
        fr_val keep = visible_keys(b, mask, fr_extent(q, 0), fr_extent(k, 2));
        fr_val penalty = fr_mask_to_bias(b, keep, fr_dtype_of(q), filter);
        if (causal && filter <= -FLT_MAX) {
            penalty = with_future_lowest(b, penalty, fr_extent(q, 2), fr_extent(k, 2), causal);
            causal = NULL;
        }
        bias = fr_scale_shift(b, penalty, NULL, bias);
    }
    fr_attention_attrs attrs = {fr_onnx_attention_scale(n, q), causal};
    return fr_merge_heads(b, fr_attention(b, q, k, qkv[2], bias, attrs));
}

static int64_t head_count(fr_onnx_node *n) {
    fr_onnx_needs(n, "num_heads");
    return fr_onnx_int(n, "num_heads", 1);
}

/* ---- Attention */

void fr_onnx_packed_attention(fr_onnx_node *n, fr_val packed, fr_val mask, fr_val past,
                              fr_val bias) {
    fr_builder *b = n->b;
    if (fr_onnx_flag(n, "do_rotary", false) || fr_onnx_flag(n, "past_present_share_buffer", false))
        fr_onnx_unsupported(n, "do_rotary and past_present_share_buffer are not supported");
    fr_onnx_ignore(n, "rotary_embedding_dim"); /* it serves only do_rotary */
    if (!fr_expect_rank(b, packed, "the input", 3) ||
        (past && !fr_expect_rank(b, past, "the past", 5)))
        return;
    fr_dim total = fr_extent(packed, 2), start = fr_int(b, 0);
    fr_ints stated = fr_onnx_ints(n, "qkv_hidden_sizes", 3, 0);
    fr_dim widths[3], sum = start;
    for (int i = 0; i < 3; i++) {
        fr_expect(b, stated.at[i] >= 0, "qkv_hidden_sizes must be positive");
        widths[i] = stated.at[i] ? fr_int(b, stated.at[i]) : fr_dim_divi(total, 3);
        sum = fr_dim_add(sum, widths[i]);
    }
    fr_require_equal(b, sum, total, "the sum of the three widths and the weights' width");
    if (past)
        fr_require_equal(b, fr_extent(past, 0), fr_int(b, 2),
                         "the parts of the past and a key and a value");

    fr_val qkv[3];
    for (int i = 0; i < 3; i++) {
        qkv[i] = fr_split_heads(b, fr_narrow(b, packed, 2, start, widths[i]), head_count(n));
        if (past && i > 0)
            qkv[i] = fr_onnx_after_past(b, fr_pick(b, past, 0, fr_int(b, i - 1)), qkv[i]);
        start = fr_dim_add(start, widths[i]);
    }
    n->out[0] = attend(n, qkv, mask, bias, past ? fr_extent(past, 3) : fr_int(b, 0));
    if (fr_onnx_wants(n, 1))
        n->out[1] =
            fr_concat(b, 2, (fr_val[]){fr_with_rank(b, qkv[1], 5), fr_with_rank(b, qkv[2], 5)}, 0);
}

static void attention(fr_onnx_node *n) {
    fr_val packed = fr_scale_shift(n->b, fr_matmul(n->b, n->in[0], n->in[1]), NULL, n->in[2]);
    fr_onnx_packed_attention(n, packed, n->in[3], n->in[4], n->in[5]);
}

/* ---- MultiHeadAttention */

/* Extracts one part (query, key or value) of a packed tensor [batch, tokens, heads, parts,
 * width]. */
static fr_val unpacked(fr_builder *b, fr_val x, int parts, int part) {
    fr_require_equal(b, fr_extent(x, 3), fr_int(b, parts), "the packed parts and those needed");
    return fr_merge_axes(b, fr_pick(b, x, 3, fr_int(b, part)), 2, 4);
}

/* Reads the query, key and value, adds each one's bias and splits its heads. Operands of rank 4
 * come from a cache, so they need neither. */
static void separate_heads(fr_onnx_node *n, fr_val qkv[3]) {
    fr_builder *b = n->b;
    fr_val bias = n->in[3];
    for (int i = 0; i < 3; i++) {
        qkv[i] = n->in[i];
        if (fr_rank(n->in[0]) == 5)
            qkv[i] = unpacked(b, n->in[0], 3, i);
        else if (i > 0 && n->in[1] && fr_rank(n->in[1]) == 5)
            qkv[i] = unpacked(b, n->in[1], 2, i - 1);
        if (!fr_expect_rank_within(b, qkv[i], i == 0 ? "the query" : "the key or value", 3,
                                   i == 0 ? 3 : 4))
            return;
    }
    if (bias && !fr_expect_rank(b, bias, "the bias", 1)) return;
    fr_dim hidden = fr_extent(qkv[0], 2);
    for (int i = 0; i < 3; i++) {
        if (fr_rank(qkv[i]) == 4) continue;
        if (bias) {
            fr_dim start = fr_dim_muli(hidden, i), width = fr_extent(qkv[i], 2);
            fr_require(b, fr_dim_le(fr_dim_add(start, width), fr_extent(bias, 0)),
                       "the bias is too short", (fr_shape){0});
            qkv[i] = fr_add(b, qkv[i], fr_narrow(b, bias, 0, start, width));
        }
        qkv[i] = fr_split_heads(b, qkv[i], head_count(n));
    }
}

static void multi_head_attention(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val qkv[3] = {0}, past_keys = n->in[6];
    if (n->in[8] || n->in[9] || fr_onnx_wants(n, 3))
        fr_onnx_unsupported(n, "past_sequence_length, cache_indirection and qk are not supported");
    separate_heads(n, qkv);
    if (fr_failed(b)) return;
    n->out[1] = qkv[1] = fr_onnx_after_past(b, past_keys, qkv[1]);
    n->out[2] = qkv[2] = fr_onnx_after_past(b, n->in[7], qkv[2]);
    if (fr_failed(b)) return;

    fr_dim causal = past_keys ? fr_extent(past_keys, 2) : fr_int(b, 0);
    if (fr_onnx_flag(n, "unidirectional", false))
        fr_require_equal(b, fr_dim_sub(fr_extent(qkv[1], 2), causal), fr_extent(qkv[0], 2),
                         "the numbers of new keys and of queries");
    n->out[0] = attend(n, qkv, n->in[4], n->in[5], causal);
}

/* clang-format off */
FR_ONNX_ROWS(microsoft_attention, "com.microsoft",
    {"Attention", 1, attention, 2, 7, "No do_rotary, past_present_share_buffer or mask of rank 4."},
    {"MultiHeadAttention", 1, multi_head_attention, 1, 10,
     "No past_sequence_length, cache_indirection or qk. unidirectional needs a new key for each query."});
/* clang-format on */
