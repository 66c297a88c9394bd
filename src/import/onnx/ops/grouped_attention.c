/* ONNX Runtime's GroupQueryAttention, SparseAttention and rotary embeddings, from which its
 * decoders are built. */
#include "import/onnx/importer.h"
#include "import/onnx/ops/attention.h"
#include "import/onnx/ops/blocks.h"
#include "oplib/gather_scatter.h"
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

static bool begin_step(fr_onnx_node *n, step *s) {
    split_heads(n, s);
    if (fr_failed(n->b)) return false;
    find_lengths(n, s);
    prepare_heads(n, s);
    return !fr_failed(n->b);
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

/* ---- GroupQueryAttention */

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
    if (!begin_step(n, &s)) return;
    slides ? slide_cache(n, &s, (int)window) : append_to_cache(n, &s);
    fr_val q = s.qkv[QUERY];
    fr_attention_attrs attrs = {fr_onnx_attention_scale(n, q), is_causal ? fr_int(b, 0) : NULL,
                                .softcap = fr_onnx_float(n, "softcap", 0), .window = (int)window};
    if (fr_failed(b)) return;
    fr_attention_extras extras = {bias_of(n, &s, is_causal), is_causal ? s.starts : NULL,
                                  sinks_of(n, q)};
    n->out[0] = fr_merge_heads(b, fr_attention_with(b, q, s.qkv[KEY], s.qkv[VALUE], extras, attrs));
}

/* ---- SparseAttention */

/* Expands compressed sparse rows to bool[layouts * blocks * blocks], and one spare element that the
 * padding of `columns` is written to. */
static fr_val dense_layouts(fr_builder *b, fr_val row_starts, fr_val columns, fr_dim blocks) {
    fr_dim layouts = fr_extent(columns, 0), entries = fr_extent(columns, 1), one = fr_int(b, 1);
    fr_dim spare = fr_dim_mul(layouts, fr_dim_mul(blocks, blocks));
    fr_val ends =
        fr_checked_index(b, fr_narrow(b, row_starts, 1, one, blocks), fr_dim_addi(entries, 1));
    fr_val first = fr_mul(b, fr_positions(b, layouts, 0, 2), fr_from_size(b, entries));
    fr_val row =
        fr_segment_numbers(b, fr_flattened(b, fr_add(b, first, ends)), fr_elements(b, columns));
    fr_val is_used =
        fr_lt(b, fr_iota(b, entries), fr_narrow(b, ends, 1, fr_dim_addi(blocks, -1), one));
    fr_val column = fr_checked_index(b, fr_select_or(b, is_used, columns, 0), blocks);
    fr_val place = fr_add(b, fr_mul(b, row, fr_from_size(b, blocks)), fr_flattened(b, column));
    place = fr_select(b, fr_flattened(b, is_used), place, fr_from_size(b, spare));
    fr_val empty = fr_full(b, FR_BOOL, FR_SHAPE(fr_dim_addi(spare, 1), one), 0);
    fr_val marks = fr_full(b, FR_BOOL, FR_SHAPE(fr_elements(b, columns), one), 1);
    return fr_flattened(b, fr_scatter(b, empty, place, marks, FR_LAST));
}

/* Hides the blocks of keys that a head's layout leaves out. The heads take the layouts in turn. */
static fr_val sparse_bias(fr_onnx_node *n, const step *s, fr_val row_starts, fr_val columns) {
    fr_builder *b = n->b;
    int block = fr_onnx_block_attribute(n, "sparse_block_size", 0);
    if (!fr_expect_rank(b, row_starts, "block_row_indices", 2) ||
        !fr_expect_rank(b, columns, "block_col_indices", 2))
        return b->placeholder;
    fr_dim layouts = fr_require_equal(b, fr_extent(row_starts, 0), fr_extent(columns, 0),
                                      "the layouts of block_row_indices and block_col_indices");
    fr_dim blocks = fr_dim_addi(fr_extent(row_starts, 1), -1);
    fr_require(b, fr_dim_le(fr_dim_maxi(s->total, 1), fr_dim_muli(blocks, block)),
               "total_sequence_length is {}, but the layouts have {} blocks",
               FR_SHAPE(s->total, blocks));
    fr_val size = fr_scalar_int(b, FR_I64, block), side = fr_from_size(b, blocks);
    fr_val head = fr_positions(b, fr_extent(s->qkv[QUERY], 1), 1, 4);
    fr_val layout = fr_binary(b, &fr_op_rem, head, fr_from_size(b, layouts));
    fr_val query = fr_add(b, fr_along(b, s->starts, 0, 4), fr_positions(b, s->tokens, 2, 4));
    fr_val row = fr_add(b, fr_mul(b, layout, side), fr_div(b, query, size));
    fr_val place = fr_add(b, fr_mul(b, row, side), fr_div(b, fr_iota(b, s->total), size));
    fr_val seen = fr_gather(b, dense_layouts(b, row_starts, columns, blocks), place, 0);
    return fr_mask_to_bias(b, seen, fr_dtype_of(s->qkv[QUERY]), -__builtin_inf());
}

/* It is GroupQueryAttention over a shared buffer, with a mask and its operands in another order. */
static void sparse_attention(fr_onnx_node *given) {
    enum { ROW_STARTS = 5, COLUMNS, GIVEN_TOTAL, LENGTHS, GIVEN_COSINES, GIVEN_SINES };
    fr_builder *b = given->b;
    fr_val *in = given->in;
    if (!fr_expect_rank(b, in[LENGTHS], "key_total_sequence_lengths", 1) ||
        !fr_expect(b, in[GIVEN_TOTAL] != NULL, "total_sequence_length is missing"))
        return;
    fr_onnx_node n = *given;
    n.in = (fr_val[OPERANDS]){in[QUERY],       in[KEY],           in[VALUE],
                              in[PAST_KEY],    in[PAST_VALUE],    fr_add_scalar(b, in[LENGTHS], -1),
                              in[GIVEN_TOTAL], in[GIVEN_COSINES], in[GIVEN_SINES]};
    step s = {0};
    if (!begin_step(&n, &s)) return;
    append_to_cache(&n, &s);
    fr_val q = s.qkv[QUERY];
    fr_attention_extras extras = {sparse_bias(&n, &s, in[ROW_STARTS], in[COLUMNS]), s.starts};
    fr_attention_attrs attrs = {fr_onnx_attention_scale(&n, q), fr_int(b, 0)};
    given->out[0] =
        fr_merge_heads(b, fr_attention_with(b, q, s.qkv[KEY], s.qkv[VALUE], extras, attrs));
}

/* ---- RotaryEmbedding and MRotaryEmbedding */

/* Returns the input with its heads split, and narrows the tables to the pairs that turn. */
static fr_val rotary_operands(fr_onnx_node *n, fr_val tables[2]) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    int64_t heads = fr_onnx_int(n, "num_heads", 0),
            turned = fr_onnx_int(n, "rotary_embedding_dim", 0);
    if (fr_onnx_flag(n, "is_packed_batching", false))
        fr_onnx_unsupported(n, "is_packed_batching is not supported");
    if (!fr_expect_rank_within(b, x, "the input", 3, 4) ||
        !fr_expect_rank(b, n->in[2], "the cosines", 2))
        return b->placeholder;
    fr_dim pairs = turned > 0 ? fr_int(b, turned / 2) : fr_extent(n->in[2], 1);
    if (fr_rank(x) == 3 && heads == 0)
        heads = fr_onnx_constant_size(n, fr_dim_div(fr_extent(x, 2), fr_dim_muli(pairs, 2)),
                                      "the number of heads");
    for (int i = 0; i < 2 && fr_expect_rank(b, tables[i], "a table of rotations", 2); i++) {
        fr_require(b, fr_dim_le(pairs, fr_extent(tables[i], 1)), "the table is too narrow",
                   (fr_shape){0});
        tables[i] = fr_narrow(b, tables[i], 1, fr_int(b, 0), pairs);
    }
    return fr_rank(x) == 3 ? fr_split_heads(b, x, heads) : x;
}

/* A single position is where the tokens start. */
static void rotary_embedding(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val tables[] = {n->in[2], n->in[3]}, x = rotary_operands(n, tables),
           positions = fr_cast(b, n->in[1], FR_I64);
    fr_onnx_ignore(n, "scale"); /* as ONNX Runtime does */
    if (fr_failed(b)) return;
    if (fr_rank(positions) < 2)
        positions = fr_add(b, fr_onnx_scalar(n, positions), fr_positions(b, fr_extent(x, 2), 1, 2));
    x = rotated(b, x, tables, positions, fr_onnx_flag(n, "interleaved", false));
    n->out[0] = fr_rank(n->in[0]) == 3 ? fr_merge_heads(b, x) : x;
}

/* For each pair, which of the three positions turns it: that in time, height or width. They take
 * consecutive sections, or take turns until the last two have had their shares. */
static fr_val position_kinds(fr_onnx_node *n, fr_dim pairs) {
    fr_builder *b = n->b;
    fr_onnx_needs(n, "mrope_section");
    fr_ints sections = fr_onnx_ints(n, "mrope_section", 3, 0);
    int64_t layout = fr_onnx_int(n, "mrope_layout", 0), sum = 0;
    fr_expect(b, layout == 0 || layout == 1, "mrope_layout must be 0 or 1");
    fr_val pair = fr_iota(b, pairs), three = fr_scalar_like(b, pair, 3);
    fr_val kinds = fr_scalar_like(b, pair, 0);
    for (int kind = 0; kind < 3; kind++) {
        int64_t count = sections.at[kind];
        if (!fr_expect(b, count >= 0 && count <= INT32_MAX, "mrope_section must hold sizes")) break;
        fr_val own = fr_scalar_int(b, FR_I64, kind);
        fr_val has_turn = fr_and(b, fr_eq(b, fr_binary(b, &fr_op_rem, pair, three), own),
                                 fr_lt(b, pair, fr_scalar_int(b, FR_I64, 3 * count)));
        fr_val in_section = fr_le(b, fr_scalar_int(b, FR_I64, sum), pair);
        kinds = fr_select(b, layout == 1 ? has_turn : in_section, own, kinds);
        sum += count;
    }
    fr_require_equal(b, fr_int(b, sum), pairs, "the sum of mrope_section and the number of pairs");
    return kinds;
}

static void multimodal_rotary_embedding(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val tables[] = {n->in[2], n->in[3]}, x = rotary_operands(n, tables);
    if (fr_failed(b) || !fr_expect_shape(b, tables[1], "the sines", tables[0]->type.shape) ||
        !fr_expect_shape(b, n->in[1], "position_ids",
                         FR_SHAPE(fr_int(b, 3), fr_extent(x, 0), fr_extent(x, 2))))
        return;
    fr_dim pairs = fr_extent(tables[0], 1);
    fr_val rows = fr_checked_index(b, fr_move_axis(b, n->in[1], 0, 2), fr_extent(tables[0], 0));
    rows = fr_gather(b, rows, position_kinds(n, pairs), 2);
    fr_val places = fr_add(b, fr_mul(b, rows, fr_from_size(b, pairs)), fr_iota(b, pairs));
    for (int i = 0; i < 2; i++)
        tables[i] =
            fr_mul_scalar(b, fr_widen(b, fr_gather(b, fr_flattened(b, tables[i]), places, 0)),
                          fr_onnx_float(n, "scale", 1));
    x = fr_rotate_pairs(b, x, tables[0], tables[1], fr_onnx_flag(n, "interleaved", false));
    n->out[0] = fr_rank(n->in[0]) == 3 ? fr_merge_heads(b, x) : x;
}

/* clang-format off */
FR_ONNX_ROWS(grouped_attention, "com.microsoft",
    {"GroupQueryAttention", 1, group_query_attention, 1, OPERANDS,
     "No quantised cache, query_seqlens or qk_output."},
    {"MRotaryEmbedding", 1, multimodal_rotary_embedding, 4, 4, "No is_packed_batching."},
    {"RotaryEmbedding", 1, rotary_embedding, 4, 4, "No is_packed_batching."},
    {"SparseAttention", 1, sparse_attention, 1, 11, "Hidden blocks cost as much as the others."});
/* clang-format on */
