/* ONNX Runtime's GroupQueryAttention and RotaryEmbedding, from which its decoders are built. */
#include "import/onnx/importer.h"
#include "import/onnx/ops/attention.h"
#include "import/onnx/ops/blocks.h"
#include "oplib/rotary.h"
#include "ops/cache.h"
#include "ops/compose.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL,
    COSINES,
    SINES,
    POSITIONS,
    BIAS,
    SINKS,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_LENGTHS,
    OPERANDS
};

typedef struct step {
    fr_val qkv[3]; /* [batch, heads, tokens, width] */
    fr_dim batch, tokens, total;
    fr_val lengths; /* int64[batch]: of each row, with the new tokens */
    fr_val starts;  /* where the new tokens go; 0 in a first prompt, which may be padded */
    fr_val is_first;
} step;

static void refuse_unsupported(fr_onnx_node *n) {
    static const char *const plain[] = {"NONE", NULL};
    fr_onnx_choice(n, "k_quant_type", plain);
    fr_onnx_choice(n, "v_quant_type", plain);
    fr_onnx_ignore(n, "kv_cache_bit_width"); /* it serves only those two */
    if (n->in[KEY_SCALE] || n->in[VALUE_SCALE] || n->in[QUERY_LENGTHS] ||
        fr_onnx_int(n, "qk_output", 0) != 0)
        fr_onnx_unsupported(n, "k_scale, v_scale, query_seqlens and qk_output are not supported");
}

static void split_heads(fr_onnx_node *n, step *s) {
    fr_builder *b = n->b;
    int64_t heads = fr_onnx_block_attribute(n, "num_heads", 0),
            key_heads = fr_onnx_block_attribute(n, "kv_num_heads", 0);
    fr_val packed = n->in[KEY] ? NULL : fr_split_heads(b, n->in[QUERY], heads + 2 * key_heads);
    for (int64_t i = 0, first = 0; i < 3; i++) {
        int64_t count = i == QUERY ? heads : key_heads;
        s->qkv[i] = packed ? fr_narrow(b, packed, 1, fr_int(b, first), fr_int(b, count))
                           : fr_split_heads(b, n->in[i], count);
        first += count;
    }
}

static fr_val normalized(fr_onnx_node *n, fr_val x, fr_val weight, const char *own_epsilon) {
    double epsilon = fr_onnx_float(n, own_epsilon, fr_onnx_float(n, "qk_norm_epsilon", 1e-6));
    return weight ? fr_mul(n->b, fr_layer_norm(n->b, x, epsilon, true), weight) : x;
}

/* The past's length comes from data, not from the cache's shape. */
static void find_lengths(fr_onnx_node *n, step *s) {
    fr_builder *b = n->b;
    s->batch = fr_extent(s->qkv[QUERY], 0);
    s->tokens = fr_extent(s->qkv[QUERY], 2);
    s->total = fr_onnx_size_of(n, n->in[TOTAL]);
    fr_require(b, fr_dim_le(s->tokens, s->total),
               "total_sequence_length is {}, but there are {} new tokens",
               FR_SHAPE(s->total, s->tokens));
    fr_val last = fr_flattened(b, fr_cast(b, n->in[LAST_POSITIONS], FR_I64));
    fr_expect_shape(b, last, "seqlens_k", FR_SHAPE(s->batch));
    s->lengths = fr_add_scalar(b, last, 1);
    s->is_first = fr_size_as(b, fr_dim_eq(s->total, s->tokens), FR_BOOL);
    fr_val past = fr_sub(b, s->lengths, fr_from_size(b, s->tokens));
    past = fr_select(b, s->is_first, fr_scalar_like(b, past, 0), past);
    s->starts = fr_checked_index(b, past, fr_dim_addi(fr_dim_sub(s->total, s->tokens), 1));
}

/* On a first prompt, only the first of the given positions counts, as an offset for all rows. */
static fr_val positions_of(fr_onnx_node *n, const step *s) {
    fr_builder *b = n->b;
    fr_val given = n->in[POSITIONS], token = fr_positions(b, s->tokens, 1, 2);
    if (!given) return fr_add(b, fr_along(b, s->starts, 0, 2), token);
    if (!fr_expect_shape(b, given, "position_ids", FR_SHAPE(s->batch, s->tokens))) return given;
    given = fr_cast(b, given, FR_I64);
    fr_val first = fr_gather(b, fr_flattened(b, given), fr_scalar_int(b, FR_I64, 0), 0);
    return fr_select(b, s->is_first, fr_add(b, first, token), given);
}

static fr_val rotated(fr_builder *b, fr_val x, const fr_val tables[2], fr_val positions,
                      bool interleaved) {
    if (!fr_expect_rank(b, tables[0], "the cosines", 2) ||
        !fr_expect_shape(b, tables[1], "the sines", tables[0]->type.shape))
        return b->placeholder;
    positions = fr_checked_index(b, positions, fr_extent(tables[0], 0));
    fr_val cos = fr_gather(b, tables[0], positions, 0);
    return fr_rotate_pairs(b, x, cos, fr_gather(b, tables[1], positions, 0), interleaved);
}

static void prepare_heads(fr_onnx_node *n, step *s) {
    bool rotates = fr_onnx_flag(n, "do_rotary", false);
    bool interleaved = fr_onnx_flag(n, "rotary_interleaved", false);
    s->qkv[QUERY] = normalized(n, s->qkv[QUERY], n->in[QUERY_NORM], "q_norm_epsilon");
    s->qkv[KEY] = normalized(n, s->qkv[KEY], n->in[KEY_NORM], "k_norm_epsilon");
    for (int i = QUERY; rotates && i <= KEY; i++)
        s->qkv[i] = rotated(n->b, s->qkv[i], &n->in[COSINES], positions_of(n, s), interleaved);
}

/* ---- The cache. */

static fr_val past_of(fr_onnx_node *n, const step *s, int part) {
    fr_val past = n->in[PAST_KEY + part - KEY];
    fr_shape empty = s->qkv[part]->type.shape;
    empty.at[2] = fr_int(n->b, 0);
    if (!past) return fr_full(n->b, fr_dtype_of(s->qkv[part]), empty, 0);
    return fr_expect_rank(n->b, past, "the past", 4) ? past : n->b->placeholder;
}

/* Sets the presents, and returns the keys and values to attend to in `qkv`. The present is the
 * past's size if that has room, and otherwise just long enough. */
static void append_to_cache(fr_onnx_node *n, step *s) {
    fr_builder *b = n->b;
    for (int part = KEY; part <= VALUE; part++) {
        fr_val past = past_of(n, s, part);
        fr_dim room = fr_extent(past, 2);
        fr_require(b, fr_dim_le(fr_dim_sub(s->total, s->tokens), room),
                   "total_sequence_length is {}, but the past has {} tokens and {} are new",
                   FR_SHAPE(s->total, room, s->tokens));
        n->out[part] = fr_update_cache(b, past, s->qkv[part], s->starts,
                                       (fr_update_cache_attrs){fr_dim_max(room, s->total), true});
        s->qkv[part] = fr_narrow(b, n->out[part], 2, fr_int(b, 0), s->total);
    }
}

/* How many of its oldest positions a sliding cache has dropped, once it has been given `count`.
 * When it is full, it drops as many as leave the window's. */
static fr_val dropped_after(fr_builder *b, fr_val count, fr_dim room, int window) {
    fr_val each = fr_from_size(b, fr_dim_addi(room, 1 - window));
    fr_val excess = fr_max(b, fr_sub(b, count, fr_from_size(b, room)), fr_scalar_like(b, count, 0));
    return fr_mul(b, fr_div(b, fr_add_scalar(b, fr_add(b, excess, each), -1), each), each);
}

static void slide_cache(fr_onnx_node *n, step *s, int window) {
    fr_builder *b = n->b;
    fr_dim room = fr_extent(past_of(n, s, KEY), 2), both = fr_dim_add(room, s->tokens);
    fr_require(b, fr_dim_gei(room, window), "a sliding cache of {} is shorter than its window",
               FR_SHAPE(room));
    fr_val before = dropped_after(b, s->starts, room, window);
    fr_val after = dropped_after(b, fr_add(b, s->starts, fr_from_size(b, s->tokens)), room, window);
    fr_val kept =
        fr_add(b, fr_along(b, fr_sub(b, after, before), 0, 3), fr_positions(b, room, 2, 3));
    s->starts = fr_sub(b, s->starts, before);
    for (int part = KEY; part <= VALUE; part++) {
        fr_val past = past_of(n, s, part);
        fr_require_equal(b, fr_extent(past, 2), room, "the lengths of the past keys and values");
        s->qkv[part] = fr_update_cache(b, past, s->qkv[part], s->starts,
                                       (fr_update_cache_attrs){fr_dim_addi(both, 1), true});
        if (fr_failed(b)) return;
        n->out[part] =
            fr_rows_of_each_head(b, s->qkv[part], fr_min(b, kept, fr_from_size(b, both)));
    }
}

/* ---- The operators. */

static fr_val bias_of(fr_onnx_node *n, const step *s, bool is_causal) {
    fr_builder *b = n->b;
    fr_val bias = n->in[BIAS];
    if (bias && fr_expect_rank(b, bias, "the bias", 4)) {
        fr_require(b, fr_dim_le(s->total, fr_extent(bias, 3)), "the bias has {} keys, and needs {}",
                   FR_SHAPE(fr_extent(bias, 3), s->total));
        bias = fr_narrow(b, bias, 3, fr_int(b, 0), s->total);
    }
    if (is_causal) return bias;
    fr_val seen = fr_lt(b, fr_iota(b, s->total), fr_along(b, s->lengths, 0, 4));
    fr_dtype dtype = fr_dtype_of(s->qkv[QUERY]);
    return fr_select_or(b, seen, bias ? bias : fr_scalar(b, dtype, 0), -__builtin_inf());
}

static fr_val sinks_of(fr_onnx_node *n, fr_val q) {
    bool is_smooth = fr_onnx_int(n, "smooth_softmax", 0) == 1;
    if (n->in[SINKS] || !is_smooth) return n->in[SINKS];
    return fr_full(n->b, fr_dtype_of(q), FR_SHAPE(fr_extent(q, 1)), 0);
}

static void group_query_attention(fr_onnx_node *n) {
    fr_builder *b = n->b;
    int64_t window = fr_onnx_int(n, "local_window_size", -1);
    bool is_causal = fr_onnx_flag(n, "causal", true);
    /* A cache that is state has room for every position, so it never has to slide. */
    bool slides = fr_onnx_flag(n, "sliding_window_cache", false) &&
                  !n->site->walk->importer->import->mode.caches_as_state;
    fr_expect(b, n->in[LAST_POSITIONS] && n->in[TOTAL], "the sequences' lengths are missing");
    if (window > INT32_MAX || window < 0) window = 0;
    if ((window && !is_causal) || (slides && (!window || n->in[BIAS])))
        fr_onnx_unsupported(n,
                            "a window must be causal, and a sliding cache needs one and no bias");
    refuse_unsupported(n);
    step s = {0};
    split_heads(n, &s);
    if (fr_failed(b)) return;
    find_lengths(n, &s);
    prepare_heads(n, &s);
    if (fr_failed(b)) return;
    slides ? slide_cache(n, &s, (int)window) : append_to_cache(n, &s);
    fr_val q = s.qkv[QUERY];
    fr_attention_attrs attrs = {fr_onnx_attention_scale(n, q), is_causal ? fr_int(b, 0) : NULL,
                                .softcap = fr_onnx_float(n, "softcap", 0), .window = (int)window};
    if (fr_failed(b)) return;
    fr_attention_extras extras = {bias_of(n, &s, is_causal), is_causal ? s.starts : NULL,
                                  sinks_of(n, q)};
    n->out[0] = fr_merge_heads(b, fr_attention_with(b, q, s.qkv[KEY], s.qkv[VALUE], extras, attrs));
}

/* A single position is where the tokens start. */
static void rotary_embedding(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0], positions = fr_cast(b, n->in[1], FR_I64);
    int64_t heads = fr_onnx_int(n, "num_heads", 0),
            turned = fr_onnx_int(n, "rotary_embedding_dim", 0);
    fr_onnx_ignore(n, "scale"); /* as ONNX Runtime does */
    if (fr_onnx_flag(n, "is_packed_batching", false))
        fr_onnx_unsupported(n, "is_packed_batching is not supported");
    if (!fr_expect_rank_within(b, x, "the input", 3, 4) ||
        !fr_expect_rank(b, n->in[2], "the cosines", 2))
        return;
    fr_dim pairs = turned > 0 ? fr_int(b, turned / 2) : fr_extent(n->in[2], 1);
    if (fr_rank(x) == 3 && heads == 0)
        heads = fr_onnx_constant_size(n, fr_dim_div(fr_extent(x, 2), fr_dim_muli(pairs, 2)),
                                      "the number of heads");
    if (fr_rank(x) == 3) x = fr_split_heads(b, x, heads);
    if (fr_rank(positions) < 2)
        positions = fr_add(b, fr_onnx_scalar(n, positions), fr_positions(b, fr_extent(x, 2), 1, 2));
    fr_val tables[2];
    for (int i = 0; i < 2 && fr_expect_rank(b, n->in[2 + i], "a table of rotations", 2); i++) {
        fr_require(b, fr_dim_le(pairs, fr_extent(n->in[2 + i], 1)), "the table is too narrow",
                   (fr_shape){0});
        tables[i] = fr_narrow(b, n->in[2 + i], 1, fr_int(b, 0), pairs);
    }
    if (fr_failed(b)) return;
    x = rotated(b, x, tables, positions, fr_onnx_flag(n, "interleaved", false));
    n->out[0] = fr_rank(n->in[0]) == 3 ? fr_merge_heads(b, x) : x;
}

/* clang-format off */
FR_ONNX_ROWS(grouped_attention, "com.microsoft",
    {"GroupQueryAttention", 1, group_query_attention, 1, OPERANDS,
     "No quantised cache, query_seqlens or qk_output."},
    {"RotaryEmbedding", 1, rotary_embedding, 4, 4, "No is_packed_batching."});
/* clang-format on */
