/* ONNX Runtime's fused attention operators. */
#include "import/onnx/ops/attention.h"

#include <float.h>

#include "oplib/rotary.h"
#include "oplib/slicing.h"
#include "ops/cache.h"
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
    if (fr_dim_equal(fr_extent(mask, 1), keys) != FR_YES) {
        fr_dim is_ignored = fr_dim_and(fr_dim_eqi(fr_extent(mask, 1), 1), fr_dim_gei(keys, 2));
        keep = fr_or(b, keep, fr_size_as(b, is_ignored, FR_BOOL));
    }
    return fr_unsqueeze(b, keep, FR_AXIS(1) | FR_AXIS(2));
}

/* ONNX Runtime lets the last query see every key, however many are new. */
static fr_val with_future_lowest(fr_builder *b, fr_val penalty, fr_dim queries, fr_dim keys,
                                 fr_dim past) {
    fr_val query = fr_positions(b, queries, 2, 4);
    fr_val seen = fr_le(b, fr_iota(b, keys), fr_add(b, query, fr_from_size(b, past)));
    if (fr_dim_holds(fr_dim_le(keys, fr_dim_add(past, queries))) != FR_YES)
        seen = fr_or(b, seen, fr_eq(b, query, fr_from_size(b, fr_dim_addi(queries, -1))));
    return fr_select_or(b, seen, penalty, -FLT_MAX);
}

/* ---- What the operators share. */

typedef struct operands {
    fr_val qkv[3];     /* [batch, heads, tokens, width] */
    fr_val mask, bias; /* either may be NULL */
    fr_dim past;       /* how many of the keys come from a cache */
} operands;

enum { SCORES = 3 }; /* the result that is called qk */

/* The mask adds `mask_filter_value` to a score, and the causal mask adds the lowest float in its
 * place. That excludes a later key altogether, unless the filter is as low. Returns the whole bias,
 * or NULL, and sets `*causal` if the causal mask is left to the kernel. */
static fr_val masking_bias(fr_onnx_node *n, const operands *in, fr_dim *causal) {
    fr_builder *b = n->b;
    fr_dim queries = fr_extent(in->qkv[0], 2), keys = fr_extent(in->qkv[1], 2);
    fr_dtype dtype = fr_dtype_of(in->qkv[0]);
    double filter = fr_onnx_float(n, "mask_filter_value", -10000);
    fr_val penalty = NULL;
    if (in->mask)
        penalty = fr_mask_to_bias(b, visible_keys(b, in->mask, fr_extent(in->qkv[0], 0), keys),
                                  dtype, filter);
    if (fr_onnx_flag(n, "unidirectional", false)) {
        if ((penalty && filter <= -FLT_MAX) || fr_onnx_wants(n, SCORES) ||
            fr_dim_equal(keys, fr_dim_add(in->past, queries)) != FR_YES)
            penalty = with_future_lowest(b, penalty ? penalty : fr_scalar(b, dtype, 0), queries,
                                         keys, in->past);
        else
            *causal = in->past;
    }
    return penalty ? fr_scale_shift(b, penalty, NULL, in->bias) : in->bias;
}

static void attend(fr_onnx_node *n, const operands *in) {
    fr_builder *b = n->b;
    fr_val q = in->qkv[0], k = in->qkv[1], v = in->qkv[2];
    if (!fr_expect_rank(b, k, "the key", 4)) return;
    fr_attention_attrs attrs = {fr_onnx_attention_scale(n, q)};
    fr_val bias = masking_bias(n, in, &attrs.causal);
    n->out[0] = fr_merge_heads(b, fr_attention(b, q, k, v, bias, attrs));
    if (fr_onnx_wants(n, SCORES))
        n->out[SCORES] = fr_scale_shift(b, fr_attention_scores(b, q, k, attrs.scale), NULL, bias);
}

static int64_t head_count(fr_onnx_node *n) {
    fr_onnx_needs(n, "num_heads");
    return fr_onnx_int(n, "num_heads", 1);
}

/* ---- Buffers that the past and the present share. */

static fr_dim stated_past(fr_onnx_node *n, fr_val length) {
    if (!fr_expect(n->b, length != NULL, "a shared buffer needs past_sequence_length"))
        return fr_int(n->b, 0);
    fr_dim past = fr_onnx_size_of(n, length);
    fr_require(n->b, fr_dim_gei(past, 0), "past_sequence_length is negative: {}", FR_SHAPE(past));
    return fr_dim_maxi(past, 0);
}

/* Writes `fresh` after the first `past` tokens of `buffer`. Leaves the whole buffer in `*present`,
 * and returns the tokens in use. */
static fr_val append_in_place(fr_builder *b, fr_val buffer, fr_val fresh, fr_dim past,
                              fr_val *present) {
    if (!fr_expect_rank(b, buffer, "the past", 4)) return b->placeholder;
    fr_dim room = fr_extent(buffer, 2), total = fr_dim_add(past, fr_extent(fresh, 2));
    fr_require(b, fr_dim_le(total, room),
               "past_sequence_length is {} and {} tokens are new, but the buffer holds {}",
               FR_SHAPE(past, fr_extent(fresh, 2), room));
    fr_val starts = fr_broadcast(b, fr_from_size(b, past), FR_SHAPE(fr_extent(fresh, 0)));
    *present = fr_update_cache(b, buffer, fresh, starts, (fr_update_cache_attrs){room});
    return fr_narrow(b, *present, 2, fr_int(b, 0), total);
}

/* In a beam search, the rows of the batch are the beams of each sample in turn, and
 * indirection[sample, beam, i] says which of a sample's beams holds past token i. ONNX Runtime then
 * also takes the bias by sample. Neither happens unless `applies` holds. */
static void follow_beams(fr_builder *b, operands *in, fr_val indirection, fr_dim applies) {
    fr_dim batch = fr_extent(in->qkv[1], 0), heads = fr_extent(in->qkv[1], 1);
    if (!fr_expect_rank(b, indirection, "cache_indirection", 3)) return;
    fr_dim beams = fr_extent(indirection, 1), keys = fr_extent(in->qkv[1], 2);
    fr_require_equal(b, fr_dim_mul(fr_extent(indirection, 0), beams), batch,
                     "the beams of cache_indirection and the rows of the batch");
    fr_require(b, fr_dim_le(keys, fr_extent(indirection, 2)),
               "cache_indirection has {} positions, and needs {}",
               FR_SHAPE(fr_extent(indirection, 2), keys));
    if (fr_dim_is(beams, 1) || fr_dim_holds(applies) == FR_NO) return;

    fr_val row = fr_positions(b, batch, 0, 3), token = fr_positions(b, keys, 2, 3);
    fr_val width = fr_from_size(b, beams), sample = fr_div(b, row, width);
    fr_val first = fr_mul(b, sample, width), follows = fr_size_as(b, applies, FR_BOOL);
    fr_val beam = fr_narrow(b, fr_merge_axes(b, indirection, 0, 2), 1, fr_int(b, 0), keys);
    beam = fr_select(b, fr_and(b, follows, fr_lt(b, token, fr_from_size(b, in->past))),
                     fr_unsqueeze(b, fr_cast(b, beam, FR_I64), FR_AXIS(1)), fr_sub(b, row, first));
    fr_val holder = fr_add(b, first, fr_checked_index(b, beam, beams));
    fr_val head =
        fr_add(b, fr_mul(b, holder, fr_from_size(b, heads)), fr_positions(b, heads, 1, 3));
    fr_val places = fr_add(b, fr_mul(b, head, fr_from_size(b, keys)), token);
    for (int i = 1; i < 3; i++)
        in->qkv[i] = fr_gather(b, fr_merge_axes(b, in->qkv[i], 0, 3), places, 0);
    if (!in->bias || !fr_expect_rank(b, in->bias, "the attention bias", 4)) return;
    fr_shape shape = in->bias->type.shape;
    if (fr_dim_is(shape.at[0], 1)) return;
    shape.at[0] = batch;
    in->bias = fr_gather(b, fr_broadcast(b, in->bias, shape),
                         fr_flattened(b, fr_select(b, follows, sample, row)), 0);
}

/* ---- Attention */

static void unpack_heads(fr_onnx_node *n, fr_val packed, fr_val qkv[3]) {
    fr_builder *b = n->b;
    fr_dim total = fr_extent(packed, 2), start = fr_int(b, 0);
    fr_ints stated = fr_onnx_ints(n, "qkv_hidden_sizes", 3, 0);
    fr_dim widths[3], sum = start;
    for (int i = 0; i < 3; i++) {
        fr_expect(b, stated.at[i] >= 0, "qkv_hidden_sizes must be positive");
        widths[i] = stated.at[i] ? fr_int(b, stated.at[i]) : fr_dim_divi(total, 3);
        sum = fr_dim_add(sum, widths[i]);
    }
    fr_require_equal(b, sum, total, "the sum of the three widths and the weights' width");
    for (int i = 0; i < 3; i++) {
        qkv[i] = fr_split_heads(b, fr_narrow(b, packed, 2, start, widths[i]), head_count(n));
        start = fr_dim_add(start, widths[i]);
    }
}

/* GPT-NeoX's rotation: pair j of the token at position p turns by p / 10000^(j / pairs). */
static void rotate_heads(fr_onnx_node *n, operands *in) {
    fr_builder *b = n->b;
    int64_t stated = fr_onnx_int(n, "rotary_embedding_dim", 0);
    if (!fr_onnx_flag(n, "do_rotary", false) ||
        !fr_expect(b, stated >= 0, "rotary_embedding_dim must be positive"))
        return;
    fr_dim pairs = fr_dim_divi(stated ? fr_int(b, stated) : fr_extent(in->qkv[0], 3), 2);
    fr_val power = fr_div(b, fr_cast(b, fr_iota(b, pairs), FR_F32), fr_size_as(b, pairs, FR_F32));
    fr_val position =
        fr_add(b, fr_positions(b, fr_extent(in->qkv[0], 2), 1, 3), fr_from_size(b, in->past));
    fr_val angles = fr_div(b, fr_cast(b, position, FR_F32),
                           fr_binary(b, &fr_op_pow, fr_scalar(b, FR_F32, 10000), power));
    for (int i = 0; i < 2; i++)
        in->qkv[i] = fr_rotate_pairs(b, in->qkv[i], fr_unary(b, &fr_op_cos, angles),
                                     fr_unary(b, &fr_op_sin, angles), false);
}

static fr_val keys_and_values(fr_builder *b, const operands *in) {
    return fr_stack(b, 2, &in->qkv[1], 0);
}

/* The keys and the values are updated as one cache, of twice the batch. */
static void append_to_packed_buffer(fr_onnx_node *n, operands *in, fr_val buffer) {
    fr_builder *b = n->b;
    fr_val fresh = fr_merge_axes(b, keys_and_values(b, in), 0, 2), present = NULL;
    fr_val used = append_in_place(b, fr_merge_axes(b, buffer, 0, 2), fresh, in->past, &present);
    if (fr_failed(b)) return;
    n->out[1] = fr_reshape(b, present, buffer->type.shape);
    used = fr_split_axis(b, used, 0, FR_SHAPE(fr_int(b, 2), fr_extent(in->qkv[0], 0)));
    for (int i = 1; i < 3; i++) in->qkv[i] = fr_pick(b, used, 0, fr_int(b, i - 1));
}

void fr_onnx_packed_attention(fr_onnx_node *n, fr_val packed, fr_val mask, fr_val past, fr_val bias,
                              fr_val past_length) {
    fr_builder *b = n->b;
    bool is_shared = fr_onnx_flag(n, "past_present_share_buffer", false) && past;
    if (!fr_expect_rank(b, packed, "the input", 3) ||
        (past && !fr_expect_rank(b, past, "the past", 5)))
        return;
    operands in = {.mask = mask, .bias = bias, .past = fr_int(b, 0)};
    if (past) {
        fr_require_equal(b, fr_extent(past, 0), fr_int(b, 2),
                         "the parts of the past and a key and a value");
        in.past = is_shared ? stated_past(n, past_length) : fr_extent(past, 3);
    }
    unpack_heads(n, packed, in.qkv);
    rotate_heads(n, &in);
    if (is_shared) {
        append_to_packed_buffer(n, &in, past);
    } else {
        for (int i = 1; past && i < 3; i++)
            in.qkv[i] = fr_onnx_after_past(b, fr_pick(b, past, 0, fr_int(b, i - 1)), in.qkv[i]);
        if (fr_onnx_wants(n, 1)) n->out[1] = keys_and_values(b, &in);
    }
    attend(n, &in);
}

static void attention(fr_onnx_node *n) {
    fr_val packed = fr_scale_shift(n->b, fr_matmul(n->b, n->in[0], n->in[1]), NULL, n->in[2]);
    fr_onnx_packed_attention(n, packed, n->in[3], n->in[4], n->in[5], n->in[6]);
}

/* ---- MultiHeadAttention and DecoderMaskedMultiHeadAttention */

/* Extracts one part (query, key or value) of a packed tensor [batch, tokens, heads, parts,
 * width]. */
static fr_val unpacked(fr_builder *b, fr_val x, int parts, int part) {
    fr_require_equal(b, fr_extent(x, 3), fr_int(b, parts), "the packed parts and those needed");
    return fr_merge_axes(b, fr_pick(b, x, 3, fr_int(b, part)), 2, 4);
}

/* The same for [batch, tokens, 3 * heads * width]. */
static fr_val third(fr_builder *b, fr_val x, int part) {
    fr_dim width = fr_divide_evenly(b, fr_extent(x, 2), fr_int(b, 3), "the packed query's width");
    return fr_narrow(b, x, 2, fr_dim_muli(width, part), width);
}

/* Reads the query, key and value, adds each one's bias and splits its heads. Operands of rank 4
 * come from a cache, so they need neither. */
static bool separate_heads(fr_onnx_node *n, fr_val bias, fr_val qkv[3]) {
    fr_builder *b = n->b;
    for (int i = 0; i < 3; i++) {
        qkv[i] = n->in[i];
        if (fr_rank(n->in[0]) == 5)
            qkv[i] = unpacked(b, n->in[0], 3, i);
        else if (i > 0 && n->in[1] && fr_rank(n->in[1]) == 5)
            qkv[i] = unpacked(b, n->in[1], 2, i - 1);
        else if (fr_rank(n->in[0]) == 3 && !n->in[1] && !n->in[2])
            qkv[i] = third(b, n->in[0], i);
        if (!fr_expect_rank_within(b, qkv[i], i == 0 ? "the query" : "the key or value", 3,
                                   i == 0 ? 3 : 4))
            return false;
    }
    if (bias && !fr_expect_rank(b, bias, "the bias", 1)) return false;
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
    return !fr_failed(b);
}

/* Sets the presents, and puts the past before the new keys and values. With a `length`, the two
 * `pasts` are shared buffers. */
static void append_to_pasts(fr_onnx_node *n, operands *in, const fr_val pasts[2], fr_val length) {
    fr_builder *b = n->b;
    if (!fr_expect(b, !pasts[0] == !pasts[1], "past_key and past_value must come together")) return;
    in->past = length ? stated_past(n, length) : pasts[0] ? fr_extent(pasts[0], 2) : fr_int(b, 0);
    for (int i = 1; i < 3; i++) {
        if (length)
            in->qkv[i] = append_in_place(b, pasts[i - 1], in->qkv[i], in->past, &n->out[i]);
        else
            n->out[i] = in->qkv[i] = fr_onnx_after_past(b, pasts[i - 1], in->qkv[i]);
    }
}

static void multi_head_attention(fr_onnx_node *n) {
    enum { BIAS = 3, MASK, ATTENTION_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
    fr_builder *b = n->b;
    operands in = {.mask = n->in[MASK], .bias = n->in[ATTENTION_BIAS]};
    fr_val length = n->in[PAST_KEY] ? n->in[PAST_LENGTH] : NULL;
    if (!separate_heads(n, n->in[BIAS], in.qkv)) return;
    append_to_pasts(n, &in, &n->in[PAST_KEY], length);
    if (fr_failed(b)) return;
    if (length && n->in[INDIRECTION]) {
        fr_dim is_step = fr_dim_eqi(fr_extent(in.qkv[0], 2), 1);
        follow_beams(b, &in, n->in[INDIRECTION], fr_dim_and(is_step, fr_dim_gei(in.past, 1)));
    }
    attend(n, &in);
}

/* Without a past, it is cross-attention. */
static void decoder_masked_attention(fr_onnx_node *n) {
    enum { MASK = 3, ATTENTION_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS, INDIRECTION, BIAS };
    fr_builder *b = n->b;
    operands in = {.mask = n->in[MASK], .bias = n->in[ATTENTION_BIAS]};
    bool is_shared = fr_onnx_flag(n, "past_present_share_buffer", false) && n->in[PAST_KEY];
    fr_val indirection = is_shared ? n->in[INDIRECTION] : NULL;
    fr_onnx_ignore(n, "output_qk"); /* the node's results show it */
    fr_expect(b, !is_shared || n->in[PAST_LENGTH], "a shared buffer needs past_sequence_length");
    if (!separate_heads(n, n->in[BIAS], in.qkv)) return;
    fr_require_equal(b, fr_extent(in.qkv[0], 2), fr_int(b, 1), "the number of queries and 1");
    append_to_pasts(n, &in, &n->in[PAST_KEY], is_shared ? n->in[PAST_LENGTH] : NULL);
    if (fr_failed(b)) return;
    if (indirection) follow_beams(b, &in, indirection, fr_int(b, 1));
    if (is_shared && n->in[BEAMS] && !fr_failed(b))
        fr_require_equal(b, fr_onnx_size_of(n, n->in[BEAMS]),
                         indirection ? fr_extent(indirection, 1) : fr_int(b, 1),
                         "beam_width and the beams of cache_indirection");
    attend(n, &in);
}

/* clang-format off */
FR_ONNX_ROWS(microsoft_attention, "com.microsoft",
    {"Attention", 1, attention, 2, 7, "No mask of rank 4."},
    {"DecoderMaskedMultiHeadAttention", 1, decoder_masked_attention, 1, 11,
     "Past keys are in plain order, as on ONNX Runtime's CPU."},
    {"MultiHeadAttention", 1, multi_head_attention, 1, 10});
/* clang-format on */
