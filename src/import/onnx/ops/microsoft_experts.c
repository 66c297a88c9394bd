/* ONNX Runtime's mixtures of experts: MoE, and QMoE, whose weights are quantised. */
#include <math.h>

#include "import/onnx/ops/blocks.h"
#include "oplib/experts.h"
#include "oplib/gather_scatter.h"
#include "ops/activation.h"
#include "ops/compose.h"
#include "ops/layers.h"

enum { INPUT, LOGITS, FIRST_LAYER, FIRST_ZEROS = 11, ROUTER_WEIGHTS = 14, OPERANDS = 21 };
enum { PLAIN, QUANTIZED };

/* ---- One expert: fc2(activation(fc1(x))). A linear term may multiply the activation. It comes
 * from fc3, or is fused into fc1. */

enum { FC1, FC2, FC3, LAYERS };
typedef enum activation { RELU, GELU, SILU, IDENTITY, RELU2, SWIGLU, GEGLU } activation;
typedef enum fusion { UNFUSED, INTERLEAVED, CONCATENATED } fusion;

typedef struct network {
    fr_expert_layer layers[LAYERS];
    activation activation;
    fusion fusion;
    double alpha, beta, limit; /* of SwiGLU */
    bool limits_after;
} network;

static fr_val swiglu_gate(fr_builder *b, fr_val x, const network *net) {
    fr_val limit = fr_scalar_like(b, x, net->limit);
    if (!net->limits_after) x = fr_min(b, x, limit);
    x = fr_activate(b, x, (fr_activation){FR_SWISH, net->alpha});
    return net->limits_after ? fr_min(b, x, limit) : x;
}

static fr_val activated(fr_builder *b, fr_val x, const network *net) {
    if (net->activation == IDENTITY) return x;
    if (net->activation == SWIGLU) return swiglu_gate(b, x, net);
    if (net->activation == SILU) return fr_activate(b, x, (fr_activation){FR_SWISH, 1});
    if (net->activation == GELU || net->activation == GEGLU) return fr_gelu(b, x, true);
    x = fr_activate(b, x, (fr_activation){FR_RELU});
    return net->activation == RELU2 ? fr_mul(b, x, x) : x;
}

static fr_val fused_part(fr_builder *b, fr_val both, fusion how, int part) {
    fr_dim width = fr_dim_divi(fr_extent(both, 1), 2);
    return how == INTERLEAVED ? fr_slice(b, both, 1, fr_int(b, part), width, fr_int(b, 2))
                              : fr_narrow(b, both, 1, fr_dim_muli(width, part), width);
}

static fr_val apply_expert(fr_builder *b, fr_val x, fr_val expert, const void *context) {
    const network *net = context;
    fr_val gate = fr_through_expert(b, x, net->layers[FC1], expert), linear = NULL;
    if (net->fusion != UNFUSED) {
        linear = fused_part(b, gate, net->fusion, 1);
        gate = fused_part(b, gate, net->fusion, 0);
    } else if (net->layers[FC3].weights) {
        linear = fr_through_expert(b, x, net->layers[FC3], expert);
    }
    if (linear && net->activation == SWIGLU)
        linear = fr_add_scalar(b, fr_clamp_scalar(b, linear, -net->limit, net->limit), net->beta);
    fr_val hidden = fr_scale_shift(b, activated(b, gate, net), linear, NULL);
    return fr_through_expert(b, hidden, net->layers[FC2], expert);
}

/* ---- Reading the layers. Each has weights, then scales if it is quantised, then a bias. */

static const fr_val *operands_of(const fr_onnx_node *n, int layer) {
    return &n->in[FIRST_LAYER + layer * (n->variant == QUANTIZED ? 3 : 2)];
}

static network read_activation(fr_onnx_node *n) {
    static const char *const names[] = {"relu",  "gelu",   "silu",  "identity",
                                        "relu2", "swiglu", "geglu", NULL};
    network net = {.activation = (activation)fr_onnx_choice(n, "activation_type", names),
                   .alpha = fr_onnx_float(n, "activation_alpha", 1),
                   .beta = fr_onnx_float(n, "activation_beta", 0),
                   .limit = fr_onnx_float(n, "swiglu_limit", INFINITY),
                   .limits_after = fr_onnx_flag(n, "swiglu_limit_after_activation", false)};
    int64_t fused = fr_onnx_int(n, "swiglu_fusion", UNFUSED);
    if (net.activation != SWIGLU && net.activation != GEGLU) return net;
    if (fr_expect(n->b, fused >= UNFUSED && fused <= CONCATENATED,
                  "swiglu_fusion must be 0, 1 or 2"))
        net.fusion = (fusion)fused;
    fr_expect(n->b, (net.fusion == UNFUSED) == (operands_of(n, FC3)[0] != NULL),
              "a gated activation needs either swiglu_fusion or fc3");
    return net;
}

static fr_weight_format format_of(fr_onnx_node *n, int layer) {
    static const char *const names[] = {"fc1_expert_weight_bits", "fc2_expert_weight_bits",
                                        "fc3_expert_weight_bits"};
    return fr_onnx_integer_format(
        n, fr_onnx_int(n, names[layer], fr_onnx_int(n, "expert_weight_bits", 4)));
}

/* Scales of rank 2 are for whole rows, and then the zero points are packed along the outputs. */
static fr_val decoded(fr_onnx_node *n, int layer, fr_shape shape) {
    enum { INT8_ACCURACY = 4 };
    fr_builder *b = n->b;
    fr_val scales = operands_of(n, layer)[1], zeros = n->in[FIRST_ZEROS + layer];
    if (!fr_expect_rank_within(b, scales, "the scales", 2, 3)) return b->placeholder;
    bool has_blocks = fr_rank(scales) == 3;
    int64_t depth = fr_onnx_constant_size(n, shape.at[2], "the width of an expert");
    fr_coded w = {{format_of(n, layer), (int)depth}};
    if (has_blocks && fr_onnx_int(n, "block_size", 0) != 0)
        w.coding.block = fr_onnx_block_attribute(n, "block_size", 0);
    w.coding.may_round = fr_onnx_int(n, "accuracy_level", 0) == INT8_ACCURACY && has_blocks;
    b->graph->allows_rounding |= w.coding.may_round;

    int bits = fr_weight_formats[w.coding.format].bits;
    w.codes = fr_onnx_packed_rows(b, operands_of(n, layer)[0], "weights", bits, shape, shape.at[2]);
    if (zeros)
        zeros = fr_onnx_packed_rows(b, zeros, "zero points", bits, scales->type.shape,
                                    fr_extent(scales, -1));
    fr_axes added = has_blocks ? 0 : FR_AXIS(2);
    w.scales = fr_unsqueeze(b, fr_cast(b, scales, FR_F32), added);
    w.zeros = zeros ? fr_unsqueeze(b, fr_cast(b, zeros, FR_F32), added) : NULL;
    return fr_decode(b, w);
}

/* Older files state the weights' last two sizes the other way round, for the same bytes. */
static fr_expert_layer read_layer(fr_onnx_node *n, int layer, fr_shape shape) {
    fr_builder *b = n->b;
    const fr_val *in = operands_of(n, layer);
    fr_val bias = in[n->variant == QUANTIZED ? 2 : 1];
    if (!fr_expect_rank(b, in[0], "the weights", 3)) return (fr_expert_layer){0};
    fr_require_equal(b, fr_extent(in[0], 0), shape.at[0], "the experts of the layers");
    if (bias) fr_expect_shape(b, bias, "the bias", FR_SHAPE(shape.at[0], shape.at[1]));
    if (n->variant == QUANTIZED) return (fr_expert_layer){decoded(n, layer, shape), bias};
    fr_require_equal(b, fr_elements(b, in[0]), fr_shape_elements(b->algebra, &shape),
                     "the count of weights and the count needed");
    return (fr_expert_layer){fr_reshape(b, in[0], shape), bias};
}

static void read_layers(fr_onnx_node *n, network *net, fr_dim experts) {
    fr_builder *b = n->b;
    fr_val fc2 = operands_of(n, FC2)[0];
    if (!fr_expect_rank(b, fc2, "the weights of fc2", 3)) return;
    fr_dim outer = fr_int(b, fr_onnx_constant_size(n, fr_extent(n->in[INPUT], -1), "the width"));
    fr_dim each = fr_dim_mul(fr_extent(fc2, 1), fr_extent(fc2, 2));
    if (n->variant == QUANTIZED)
        each = fr_dim_muli(each, 8 / fr_weight_formats[format_of(n, FC2)].bits);
    fr_dim inner = fr_divide_evenly(b, each, outer, "the size of an expert's fc2");
    fr_dim fused = fr_dim_muli(inner, net->fusion == UNFUSED ? 1 : 2);
    net->layers[FC1] = read_layer(n, FC1, FR_SHAPE(experts, fused, outer));
    net->layers[FC2] = read_layer(n, FC2, FR_SHAPE(experts, outer, inner));
    if (operands_of(n, FC3)[0])
        net->layers[FC3] = read_layer(n, FC3, FR_SHAPE(experts, inner, outer));
}

/* ---- Routing. */

/* Of equal logits, ONNX Runtime takes the last. */
static fr_val best_experts(fr_onnx_node *n, fr_val logits) {
    fr_builder *b = n->b;
    fr_dim k = fr_int(b, fr_onnx_block_attribute(n, "k", 1)), experts = fr_extent(logits, 1);
    fr_require(b, fr_dim_le(k, experts), "k is {}, but there are {} experts", FR_SHAPE(k, experts));
    fr_val from_end = fr_top_k(b, fr_flip(b, logits, 1), k, true);
    return fr_sub(b, fr_from_size(b, fr_dim_addi(experts, -1)), from_end);
}

/* ONNX Runtime leaves out an expert whose share is not positive. */
static fr_val given_shares(fr_builder *b, fr_val weights, fr_val choices, bool normalizes) {
    fr_val shares = fr_gather_elements(b, fr_widen(b, weights), choices, 1);
    fr_val zero = fr_scalar_like(b, shares, 0), sum = fr_reduce(b, FR_SUM, shares, FR_AXIS(1));
    if (normalizes) shares = fr_select(b, fr_eq(b, sum, zero), zero, fr_div(b, shares, sum));
    return fr_max(b, shares, zero);
}

/* QMoE takes its softmax over the chosen experts alone, whatever the attribute says. */
static fr_val shares_of(fr_onnx_node *n, fr_val logits, fr_val choices) {
    fr_builder *b = n->b;
    bool normalizes = fr_onnx_flag(n, "normalize_routing_weights", false);
    fr_val given = n->variant == QUANTIZED ? n->in[ROUTER_WEIGHTS] : NULL;
    if (given && fr_expect_shape(b, given, "router_weights", logits->type.shape))
        return given_shares(b, given, choices, normalizes);
    if (normalizes || n->variant == QUANTIZED)
        return fr_softmax(b, fr_gather_elements(b, logits, choices, 1), 1, false);
    return fr_gather_elements(b, fr_softmax(b, logits, 1, false), choices, 1);
}

/* ---- The operators. */

static void mixture(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[INPUT], logits = fr_widen(b, n->in[LOGITS]);
    if (fr_onnx_flag(n, "use_sparse_mixer", false))
        fr_onnx_unsupported(n, "use_sparse_mixer is not supported");
    network net = read_activation(n);
    if (!fr_expect_float(b, x, "the input") || !fr_expect_rank_within(b, x, "the input", 2, 3) ||
        !fr_expect_rank(b, logits, "router_probs", 2))
        return;
    fr_val rows = fr_merge_axes(b, x, 0, fr_rank(x) - 1);
    fr_require_equal(b, fr_extent(logits, 0), fr_extent(rows, 0),
                     "the rows of router_probs and the tokens");
    fr_experts experts = {fr_extent(logits, 1), apply_expert, &net};
    if (fr_expect_rank(b, n->in[FIRST_LAYER], "the weights", 3))
        experts.count = fr_require_equal(b, experts.count, fr_extent(n->in[FIRST_LAYER], 0),
                                         "the experts of router_probs and of the weights");
    read_layers(n, &net, experts.count);
    fr_val choices = best_experts(n, logits);
    if (fr_failed(b)) return;
    fr_val y = fr_mix_experts(b, rows, choices, shares_of(n, logits, choices), experts);
    n->out[0] = fr_reshape(b, y, x->type.shape);
}

static void quantized_mixture(fr_onnx_node *n) {
    static const char *const integers[] = {"int", NULL};
    fr_onnx_choice(n, "quant_type", integers);
    fr_onnx_ignore(n, "block_size");             /* if the scales are for whole rows */
    fr_onnx_ignore(n, "fc3_expert_weight_bits"); /* if fc3 is fused */
    if (fr_onnx_int(n, "weights_prepacked", 0) > 0)
        fr_onnx_unsupported(n, "its weights are in a provider's own layout (weights_prepacked)");
    for (int i = ROUTER_WEIGHTS + 1; i < OPERANDS; i++)
        if (n->in[i]) fr_onnx_unsupported(n, "global and activation scales are not supported");
    mixture(n);
}

/* clang-format off */
FR_ONNX_ROWS(microsoft_experts, "com.microsoft",
    {"MoE", 1, mixture, 3, 8, "No use_sparse_mixer.", PLAIN},
    {"QMoE", 1, quantized_mixture, 3, OPERANDS,
     "Integer weights of 2, 4 or 8 bits, not prepacked. No use_sparse_mixer.", QUANTIZED});
/* clang-format on */
