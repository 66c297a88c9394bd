/* The standard attention operators, and rotary embedding. */
#include "import/onnx/ops/attention.h"

#include <math.h>

#include "import/onnx/importer.h"
#include "oplib/rotary.h"
#include "ops/compose.h"
#include "runtime/abi.h"

double fr_onnx_attention_scale(fr_onnx_node *n, fr_val q) {
    double scale = fr_onnx_float(n, "scale", 0);
    if (scale != 0 || !fr_expect_rank(n->b, q, "the query", 4)) return scale;
    return 1 / sqrt((double)fr_onnx_constant_size(n, fr_extent(q, 3), "the size of a head"));
}

fr_val fr_onnx_after_past(fr_builder *b, fr_val past, fr_val x) {
    return past ? fr_concat(b, 2, (fr_val[]){past, x}, 2) : x;
}

fr_val fr_onnx_with_heads(fr_onnx_node *n, fr_val x, const char *heads) {
    fr_onnx_ignore(n, heads); /* at rank 4, the shape shows them */
    if (fr_rank(x) != 3) return x;
    fr_onnx_needs(n, heads);
    return fr_split_heads(n->b, x, fr_onnx_int(n, heads, 1));
}

static fr_val packed_like(fr_builder *b, fr_val y, fr_val model) {
    return fr_rank(model) == 3 ? fr_merge_heads(b, y) : y;
}

/* ---- Attention */

enum { MASK = 3, PAST_KEYS, PAST_VALUES, KEY_COUNTS };

enum { UNBOUNDED = -1 };

/* How many keys a query sees before and after its own position. */
typedef struct key_window {
    int64_t left, right;
} key_window;

static int64_t window_size(fr_onnx_node *n, const char *name) {
    int64_t size = fr_onnx_int(n, name, UNBOUNDED);
    if (size < UNBOUNDED) fr_onnx_invalid(n, "%s must be -1 or more", name);
    return size < 0 || size > FR_MAX_EXTENT ? UNBOUNDED : size;
}

static key_window window_of(fr_onnx_node *n) {
    key_window window = {window_size(n, "left_window_size"), window_size(n, "right_window_size")};
    if (fr_onnx_flag(n, "is_causal", false)) window.right = 0;
    return window;
}

static fr_dim past_length(fr_onnx_node *n) {
    return n->in[PAST_KEYS] ? fr_extent(n->in[PAST_KEYS], 2) : fr_int(n->b, 0);
}

/* The mask as a bias of rank 4, or NULL. */
static fr_val mask_bias(fr_onnx_node *n, fr_dtype dtype, fr_dim keys) {
    fr_builder *b = n->b;
    fr_val mask = n->in[MASK];
    if (!mask || !fr_expect_rank_within(b, mask, "the mask", 1, 4)) return NULL;
    fr_val bias = fr_dtype_of(mask) == FR_BOOL ? fr_mask_to_bias(b, mask, dtype, -INFINITY)
                                               : fr_cast(b, mask, dtype);
    bias = fr_with_rank(b, bias, 4);
    if (n->opset < 24) return bias;
    /* A short mask hides the keys beyond it. */
    fr_dim missing = fr_dim_maxi(fr_dim_sub(keys, fr_extent(bias, 3)), 0);
    return fr_pad_axis(b, bias, 3, fr_int(b, 0), missing, -INFINITY);
}

/* Sets the bias, which may be NULL, to minus infinity wherever `seen` is false. */
static fr_val hide_unless(fr_builder *b, fr_val seen, fr_val bias, fr_dtype dtype) {
    return fr_select_or(b, seen, bias ? bias : fr_scalar(b, dtype, 0), -INFINITY);
}

/* One bias for the mask, the window and the unused part of a static cache; NULL if there are none.
 * The queries are the newest tokens: they follow the past, or end where a static cache's keys do.
 */
static fr_val attention_bias(fr_onnx_node *n, fr_val q, fr_dim keys, key_window window) {
    fr_builder *b = n->b;
    fr_dtype dtype = fr_dtype_of(q);
    fr_val bias = mask_bias(n, dtype, keys), key = fr_positions(b, keys, 3, 4);
    fr_val first_query = fr_from_size(b, past_length(n));
    if (n->in[KEY_COUNTS]) {
        fr_val counts = fr_along(b, n->in[KEY_COUNTS], 0, 4);
        bias = hide_unless(b, fr_lt(b, key, counts), bias, dtype);
        if (!n->in[PAST_KEYS]) first_query = fr_sub(b, counts, fr_from_size(b, fr_extent(q, 2)));
    }
    fr_val query = fr_add(b, first_query, fr_positions(b, fr_extent(q, 2), 2, 4));
    if (window.left != UNBOUNDED) {
        fr_val earliest = fr_add_scalar(b, query, (double)-window.left);
        bias = hide_unless(b, fr_le(b, earliest, key), bias, dtype);
    }
    if (window.right != UNBOUNDED) {
        fr_val latest = fr_add_scalar(b, query, (double)window.right);
        bias = hide_unless(b, fr_le(b, key, latest), bias, dtype);
    }
    return bias;
}

/* The softmax is computed in float32 at least, so only a request for float64 changes it. */
static bool wants_double_softmax(fr_onnx_node *n) {
    return fr_onnx_dtype(n, "softmax_precision", FR_F32) == FR_F64;
}

/* Attention as separate stages, for a node that widens the softmax or outputs
 * an intermediate result. */
static fr_val attention_by_steps(fr_onnx_node *n, fr_val q, fr_val k, fr_val v, fr_val bias,
                                 const fr_attention_attrs *attrs) {
    enum { PRODUCT, CAPPED, MASKED, WEIGHTS, STEPS };
    fr_builder *b = n->b;
    fr_val steps[STEPS],
        scores = fr_attention_scores(b, fr_widen(b, q), fr_widen(b, k), attrs->scale);
    steps[PRODUCT] = scores;
    steps[CAPPED] = scores = fr_cap_scores(b, scores, attrs->softcap);
    if (bias) scores = fr_add_bias(b, scores, fr_widen(b, bias), attrs);
    if (attrs->causal) scores = fr_hide_future(b, scores, attrs->causal);
    steps[MASKED] = scores;
    if (wants_double_softmax(n)) scores = fr_cast(b, scores, FR_F64);
    fr_val weights = fr_attention_weights(b, scores, attrs->zero_empty_rows);
    steps[WEIGHTS] = fr_cast(b, weights, fr_dtype_of(steps[MASKED]));

    int64_t shown = fr_onnx_int(n, "qk_matmul_output_mode", PRODUCT);
    if (fr_expect(b, shown >= 0 && shown < STEPS, "qk_matmul_output_mode must be from 0 to 3"))
        n->out[3] = fr_cast(b, steps[shown], fr_dtype_of(q));
    return fr_cast(b, fr_attention_mix(b, steps[WEIGHTS], fr_widen(b, v)), fr_dtype_of(q));
}

static void attention(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val q = fr_onnx_with_heads(n, n->in[0], "q_num_heads");
    fr_val k =
        fr_onnx_after_past(b, n->in[PAST_KEYS], fr_onnx_with_heads(n, n->in[1], "kv_num_heads"));
    fr_val v =
        fr_onnx_after_past(b, n->in[PAST_VALUES], fr_onnx_with_heads(n, n->in[2], "kv_num_heads"));
    n->out[1] = k;
    n->out[2] = v;
    if (!fr_expect_float(b, q, "the query") || !fr_expect_rank(b, q, "the query", 4) ||
        !fr_expect_rank(b, k, "the key", 4))
        return;
    fr_attention_attrs attrs = {.scale = fr_onnx_attention_scale(n, q),
                                .softcap = fr_onnx_float(n, "softcap", 0)};
    key_window window = window_of(n);
    /* A right edge that all samples share needs no bias, and lets the kernels skip keys. */
    if (window.right != UNBOUNDED && !n->in[KEY_COUNTS]) {
        attrs.causal = fr_dim_addi(past_length(n), window.right);
        window.right = UNBOUNDED;
    }
    fr_val bias = attention_bias(n, q, fr_extent(k, 2), window);
    attrs.zero_empty_rows = bias != NULL;
    if (n->in[KEY_COUNTS]) { /* the unused keys may hold anything */
        attrs.bias_hides = true;
        attrs.hiding_bias = -INFINITY;
    }
    v = fr_cast(b, v, fr_dtype_of(q));
    fr_onnx_ignore(n, "qk_matmul_output_mode"); /* unless result 3 is wanted */
    bool whole = !wants_double_softmax(n) && !fr_onnx_wants(n, 3);
    fr_val y = whole ? fr_attention(b, q, k, v, bias, attrs)
                     : attention_by_steps(n, q, k, v, bias, &attrs);
    n->out[0] = packed_like(b, y, n->in[0]);
}

/* ---- FlexAttention */

/* Passes x through the graph that is the attribute `name`, if there is one. */
static fr_val modified(fr_onnx_node *n, const char *name, fr_val x) {
    if (!fr_onnx_has(n, name)) return x;
    const fr_onnx_graph *graph = fr_onnx_subgraph(n, name);
    if (!graph || !fr_expect(n->b, graph->outputs.count == 1, "a modifier must have one result"))
        return x;
    fr_item argument = fr_item_of(n->b, x);
    const fr_item *results = fr_onnx_inline(n, graph, 1, &argument);
    if (!results) return x;
    fr_val y = results[0]->kind == FR_ITEM_TENSOR ? results[0]->parts[0] : NULL;
    if (!fr_expect_shape(n->b, y, "a modifier's result", x->type.shape)) return x;
    return fr_cast(n->b, y, fr_dtype_of(x));
}

static void flex_attention(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val q = n->in[0], k = n->in[1], v = n->in[2];
    double scale = fr_onnx_attention_scale(n, q);
    if (!fr_onnx_has(n, "score_mod") && !fr_onnx_has(n, "prob_mod")) {
        n->out[0] = fr_attention(b, q, k, v, NULL, (fr_attention_attrs){.scale = scale});
        return;
    }
    fr_val scores = fr_attention_scores(b, fr_widen(b, q), fr_widen(b, k), scale);
    fr_dtype precision = fr_onnx_dtype(n, "softmax_precision", fr_dtype_of(scores));
    scores = modified(n, "score_mod", fr_cast(b, scores, precision));
    fr_val weights = modified(n, "prob_mod", fr_attention_weights(b, scores, false));
    n->out[0] = fr_cast(b, fr_attention_mix(b, weights, fr_cast(b, v, precision)), fr_dtype_of(v));
}

/* ---- RotaryEmbedding */

static fr_val rotation_table(fr_onnx_node *n, fr_val table) {
    return n->in[3] ? fr_gather(n->b, table, n->in[3], 0) : table;
}

static void rotary_embedding(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = fr_onnx_with_heads(n, n->in[0], "num_heads");
    fr_val cos = rotation_table(n, n->in[1]), sin = rotation_table(n, n->in[2]);
    if (!fr_expect_rank(b, x, "the input", 4) ||
        !fr_expect_rank(b, cos, "the cosines of the tokens", 3))
        return;
    int64_t stated = fr_onnx_int(n, "rotary_embedding_dim", 0);
    fr_require_equal(b, fr_dim_divi(stated ? fr_int(b, stated) : fr_extent(x, 3), 2),
                     fr_extent(cos, 2), "the numbers of pairs and of angles");
    n->out[0] = packed_like(
        b, fr_rotate_pairs(b, x, cos, sin, fr_onnx_flag(n, "interleaved", false)), n->in[0]);
}

/* clang-format off */
FR_ONNX_ROWS(attention, "",
    {"Attention", 23, attention, 3, 7},
    {"RotaryEmbedding", 23, rotary_embedding, 3, 4});

FR_ONNX_ROWS(preview, "ai.onnx.preview",
    {"FlexAttention", 1, flex_attention, 3, 3});
/* clang-format on */
