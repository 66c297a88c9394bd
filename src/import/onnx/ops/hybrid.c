/* The layers that hybrid decoders have in place of attention: linear attention, the causal
 * convolution before it, and its gates. The first two are also in the standard domain. */
#include "import/onnx/ops/attention.h"
#include "import/onnx/ops/blocks.h"
#include "oplib/convolution.h"
#include "oplib/linear_attention.h"
#include "ops/activation.h"
#include "ops/compose.h"

/* Refuses an attribute that only ONNX Runtime's CUDA provider has, unless it is at its default. */
static void require_default(fr_onnx_node *n, const char *name, int64_t value) {
    if (fr_onnx_int(n, name, value) != value) fr_onnx_unsupported(n, "%s is not supported", name);
}

/* ---- LinearAttention */

enum { QUERY, KEY, VALUE, STATE, DECAY, RATE };
enum { WITHOUT_RATE = 1, WITHOUT_DECAY = 2 }; /* the bits of a rule */

static int update_rule(fr_onnx_node *n) {
    static const char *const rules[] = {"gated_delta", "gated", "delta", "linear", NULL};
    return fr_onnx_choice(n, "update_rule", rules);
}

/* Reads all the operands but the key. The attribute `heads` counts the heads of the state. */
static fr_linear_attention_operands operands_for(fr_onnx_node *n, int rule, const char *heads) {
    fr_builder *b = n->b;
    fr_linear_attention_operands in = {.q = fr_onnx_with_heads(n, n->in[QUERY], "q_num_heads"),
                                       .v = fr_onnx_with_heads(n, n->in[VALUE], heads),
                                       .state = n->in[STATE]};
    if (!(rule & WITHOUT_DECAY) && fr_expect_rank_within(b, n->in[DECAY], "decay", 3, 4))
        in.decay = fr_onnx_with_heads(n, n->in[DECAY], heads);
    if (!(rule & WITHOUT_RATE) && fr_expect_rank(b, n->in[RATE], "beta", 3))
        in.rate = fr_unsqueeze(b, fr_move_axis(b, n->in[RATE], 2, 1), FR_AXIS(3));
    return in;
}

static void run_recurrence(fr_onnx_node *n, fr_linear_attention_operands in) {
    fr_val y = fr_linear_attention(n->b, in, fr_onnx_attention_scale(n, in.q), &n->out[1],
                                   fr_onnx_wants(n, 2) ? &n->out[2] : NULL);
    n->out[0] = fr_merge_heads(n->b, y);
}

static void linear_attention(fr_onnx_node *n) {
    fr_builder *b = n->b;
    int rule = update_rule(n);
    fr_expect(b, rule == (n->in[DECAY] ? 0 : WITHOUT_DECAY) + (n->in[RATE] ? 0 : WITHOUT_RATE),
              "decay and beta do not suit update_rule");
    int64_t stated = fr_onnx_int(n, "v_num_heads", 0);
    fr_linear_attention_operands in =
        operands_for(n, rule, stated ? "v_num_heads" : "kv_num_heads");
    in.k = fr_onnx_with_heads(n, n->in[KEY], "kv_num_heads");
    if (stated && fr_expect_rank(b, in.q, "the query", 4) &&
        fr_expect_rank(b, in.k, "the key", 4)) {
        /* Each head of the queries and keys serves several heads of the values. */
        fr_dim times = fr_divide_evenly(b, fr_int(b, stated), fr_extent(in.k, 1), "v_num_heads");
        in.q = fr_repeat_each(b, in.q, 1, times);
        in.k = fr_repeat_each(b, in.k, 1, times);
    }
    run_recurrence(n, in);
}

static fr_val with_at_least(fr_builder *b, fr_val x, fr_dim heads) {
    if (fr_dim_holds(fr_dim_le(heads, fr_extent(x, 1))) == FR_YES) return x;
    return fr_repeat_each(b, x, 1, fr_divide_evenly(b, heads, fr_extent(x, 1), "kv_num_heads"));
}

/* Here the queries and the keys may each have fewer heads than the state. The keys' width says how
 * many they have. */
static void microsoft_linear_attention(fr_onnx_node *n) {
    fr_builder *b = n->b;
    require_default(n, "state_window", 0);
    fr_linear_attention_operands in = operands_for(n, update_rule(n), "kv_num_heads");
    if (!fr_expect_rank(b, in.q, "the query", 4) || !fr_expect_rank(b, in.v, "the value", 4) ||
        !fr_expect_rank(b, n->in[KEY], "the key", 3))
        return;
    fr_dim width = fr_int(b, fr_onnx_constant_size(n, fr_extent(in.q, 3), "the size of a head"));
    fr_dim heads = fr_divide_evenly(b, fr_extent(n->in[KEY], 2), width, "the key's width");
    in.k = fr_split_heads(b, n->in[KEY], fr_onnx_constant_size(n, heads, "the key's width"));
    if (fr_failed(b)) return;
    in.q = with_at_least(b, in.q, fr_extent(in.v, 1));
    in.k = with_at_least(b, in.k, fr_extent(in.v, 1));
    run_recurrence(n, in);
}

/* ---- CausalConvWithState */

/* Sets both results, for x and `past` of [batch, channels, tokens]. `past` may be NULL. */
static void convolve_causally(fr_onnx_node *n, fr_val x, fr_val past) {
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    fr_builder *b = n->b;
    fr_val w = n->in[1];
    if (!fr_expect_rank(b, x, "the input", 3) || !fr_expect_rank(b, w, "the weights", 3)) return;
    int dilation = fr_onnx_block_attribute(n, "dilation", 1);
    int64_t channels = fr_onnx_constant_size(n, fr_extent(w, 0), "the shape of the weights");
    int64_t taps = fr_onnx_constant_size(n, fr_extent(w, 2), "the shape of the weights");
    fr_dim kept = fr_dim_muli(fr_int(b, taps - 1), dilation), length = fr_extent(x, 2);
    if (past)
        fr_expect_shape(b, past, "the past state",
                        FR_SHAPE(fr_extent(x, 0), fr_extent(x, 1), kept));
    fr_val joined = past ? fr_concat(b, 2, (fr_val[]){past, x}, 2)
                         : fr_pad_axis(b, x, 2, kept, fr_int(b, 0), 0);
    /* The state alone is one short of a window, so an input that may be empty gets a spare step. */
    fr_dim spare = fr_int(b, fr_dim_holds(fr_dim_gei(length, 1)) != FR_YES);
    fr_window window = {FR_INTS(1), FR_INTS(dilation), FR_SHAPE(fr_int(b, 0)), FR_SHAPE(spare)};
    fr_val y = fr_convolve(b, joined, w, n->in[2], (fr_conv_attrs){window, (int)channels});
    y = fr_narrow(b, y, 2, fr_int(b, 0), length);
    bool swish = fr_onnx_choice(n, "activation", activations) != 0;
    n->out[0] = swish ? fr_activate(b, y, (fr_activation){FR_SWISH, 1}) : y;
    n->out[1] = fr_narrow(b, joined, 2, length, kept);
}

static void causal_conv(fr_onnx_node *n) { convolve_causally(n, n->in[0], n->in[3]); }

/* With channels_last, all the axes after the batch and the tokens are channels. */
static fr_val channels_first(fr_builder *b, fr_val x) {
    if (!fr_expect_rank_within(b, x, "the input or the state", 3, FR_MAX_RANK)) return x;
    return fr_move_axis(b, fr_merge_axes(b, x, 2, fr_rank(x)), 2, 1);
}

static void microsoft_causal_conv(fr_onnx_node *n) {
    static const char *const unsupported[] = {"state_window", "state_update_capacity",
                                              "state_length", "input_channels",
                                              "input_channel_offset"};
    fr_builder *b = n->b;
    for (int i = 0; i < FR_COUNT(unsupported); i++) require_default(n, unsupported[i], 0);
    require_default(n, "state_channels_last", -1);
    require_default(n, "ndim", 1);
    if (!fr_onnx_flag(n, "channels_last", false)) {
        causal_conv(n);
        return;
    }
    convolve_causally(n, channels_first(b, n->in[0]),
                      n->in[3] ? channels_first(b, n->in[3]) : NULL);
    for (int i = 0; i < 2 && !fr_failed(b); i++) {
        fr_shape shape = n->in[0]->type.shape;
        shape.at[1] = fr_extent(n->out[i], 2);
        n->out[i] = fr_reshape(b, fr_move_axis(b, n->out[i], 1, 2), shape);
    }
}

/* ---- Gates. */

/* decay = decay_scale * softplus(a + dt_bias), and beta = sigmoid(b) */
static void linear_attention_gate(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val a = n->in[0];
    if (!fr_expect_rank_within(b, a, "a", 1, FR_MAX_RANK) ||
        !fr_expect_shape(b, n->in[1], "dt_bias", FR_SHAPE(fr_extent(a, -1))) ||
        !fr_expect_shape(b, n->in[2], "decay_scale", FR_SHAPE(fr_extent(a, -1))))
        return;
    fr_val step = fr_activate(b, fr_add(b, fr_widen(b, a), n->in[1]), (fr_activation){FR_SOFTPLUS});
    n->out[0] = fr_cast(b, fr_mul(b, step, n->in[2]), fr_dtype_of(a));
    if (fr_onnx_wants(n, 1) && fr_expect_shape(b, n->in[3], "b", a->type.shape))
        n->out[1] = fr_activate(b, n->in[3], (fr_activation){FR_SIGMOID});
}

/* The last axis is normalised in groups, each as long as the scale. */
static void gated_rms_norm(fr_onnx_node *n) {
    static const char *const activations[] = {"silu", "swish", "sigmoid", NULL};
    fr_builder *b = n->b;
    fr_val x = n->in[0], scale = n->in[1], gate = n->in[2];
    if (!fr_expect_rank_within(b, x, "the input", 1, FR_MAX_RANK - 1) ||
        !fr_expect_rank(b, scale, "the scale", 1) ||
        !fr_expect_shape(b, gate, "the gate", x->type.shape))
        return;
    fr_dim width = fr_extent(scale, 0);
    fr_shape groups =
        FR_SHAPE(fr_divide_evenly(b, fr_extent(x, -1), width, "the input's last axis"), width);
    fr_val y = fr_layer_norm(b, fr_split_axis(b, x, fr_rank(x) - 1, groups),
                             fr_onnx_float(n, "epsilon", 1e-5), true);
    fr_activation f = {fr_onnx_choice(n, "activation", activations) == 2 ? FR_SIGMOID : FR_SWISH,
                       1};
    gate = fr_activate(b, fr_split_axis(b, gate, fr_rank(x) - 1, groups), f);
    n->out[0] = fr_reshape(b, fr_mul(b, fr_mul(b, y, scale), gate), x->type.shape);
}

/* x + y * gate, with a gate for each row. */
static void gated_add(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_shape rows = n->in[0]->type.shape;
    if (n->in[3]) fr_onnx_unsupported(n, "gate_weight is not supported");
    if (!fr_expect_rank_within(b, n->in[0], "X", 1, FR_MAX_RANK) ||
        !fr_expect_shape(b, n->in[1], "Y", rows))
        return;
    rows.at[rows.rank - 1] = fr_int(b, 1);
    fr_expect_shape(b, n->in[2], "the gate", rows);
    n->out[0] = fr_scale_shift(b, n->in[1], n->in[2], n->in[0]);
}

/* clang-format off */
FR_ONNX_ROWS(hybrid, "",
    {"CausalConvWithState", 27, causal_conv, 2, 4},
    {"LinearAttention", 27, linear_attention, 3, 6});

FR_ONNX_ROWS(microsoft_hybrid, "com.microsoft",
    {"CausalConvWithState", 1, microsoft_causal_conv, 2, 4,
     "One spatial axis. No state_window, or other attribute that only CUDA has."},
    {"GatedAdd", 1, gated_add, 3, 4, "No gate_weight."},
    {"GatedRMSNorm", 1, gated_rms_norm, 3, 3},
    {"LinearAttention", 1, microsoft_linear_attention, 3, 6, "No state_window."},
    {"LinearAttentionGate", 1, linear_attention_gate, 3, 4});
/* clang-format on */
