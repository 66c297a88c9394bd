/* Activation functions, softmax and dropout. */
#include "ops/activation.h"

#include <math.h>

#include "import/torch/node.h"
#include "ops/layers.h"

static fr_val activate(fr_torch_node *n) {
    fr_activation f = {(fr_activation_kind)n->variant, 1};
    if (f.kind == FR_LEAKY_RELU) f.alpha = fr_torch_float(n, "negative_slope", 0.01);
    if (f.kind == FR_CELU) f.alpha = fr_torch_float(n, "alpha", 1);
    if (f.kind == FR_SHRINK) f.alpha = f.beta = fr_torch_float(n, "lambd", 0.5);
    if (f.kind == FR_HARD_SIGMOID) f = (fr_activation){f.kind, 1.0 / 6, 0.5};
    if (f.kind == FR_SELU) f = (fr_activation){f.kind, 1.6732632423543772, 1.0507009873554805};
    return fr_activate(n->b, n->in[0], f);
}

static fr_val times(fr_builder *b, fr_val x, double factor) {
    return factor == 1 ? x : fr_mul_scalar(b, x, factor);
}

static fr_val elu(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val x = fr_widen(b, n->in[0]);
    double rate = fr_torch_float(n, "input_scale", 1);
    fr_activation f = {FR_ELU, fr_torch_float(n, "alpha", 1)};
    fr_val y = fr_activate(b, x, f);
    if (rate != 1) {
        fr_val curve = fr_mul_scalar(b, fr_unary(b, &fr_op_expm1, times(b, x, rate)), f.alpha);
        y = fr_select(b, fr_lt(b, x, fr_scalar_like(b, x, 0)), curve, x);
    }
    return times(b, y, fr_torch_float(n, "scale", 1));
}

/* PyTorch returns x itself above `threshold`. From the default threshold on, softplus(x) already
 * equals x in float32, so no select is needed. */
static fr_val softplus(fr_torch_node *n) {
    fr_builder *b = n->b;
    double beta = fr_torch_float(n, "beta", 1), threshold = fr_torch_float(n, "threshold", 20);
    fr_val x = fr_widen(b, n->in[0]), scaled = times(b, x, beta);
    fr_val y = times(b, fr_activate(b, scaled, (fr_activation){FR_SOFTPLUS}), 1 / beta);
    if (threshold >= 20 && n->dtype != FR_F64) return y;
    return fr_select(b, fr_lt(b, fr_scalar_like(b, x, threshold), scaled), x, y);
}

static fr_val log_sigmoid(fr_torch_node *n) {
    fr_val mirrored = fr_unary(n->b, &fr_op_neg, n->in[0]);
    return fr_unary(n->b, &fr_op_neg, fr_activate(n->b, mirrored, (fr_activation){FR_SOFTPLUS}));
}

/* The variant is the default upper bound. */
static fr_val hardtanh(fr_torch_node *n) {
    return fr_clamp_scalar(n->b, n->in[0], fr_torch_float(n, "min_val", n->variant == 1 ? -1 : 0),
                           fr_torch_float(n, "max_val", n->variant));
}

static fr_val threshold(fr_torch_node *n) {
    fr_val x = fr_torch_working(n, n->in[0]);
    return fr_select(n->b, fr_le(n->b, x, fr_torch_working(n, n->in[1])),
                     fr_torch_working(n, n->in[2]), x);
}

static fr_val hardshrink(fr_torch_node *n) {
    fr_val x = n->in[0], limit = fr_scalar_like(n->b, x, fr_torch_float(n, "lambd", 0.5));
    return fr_select(n->b, fr_le(n->b, fr_unary(n->b, &fr_op_abs, x), limit),
                     fr_scalar_like(n->b, x, 0), x);
}

static fr_val prelu(fr_torch_node *n) {
    int rank = fr_rank(n->in[0]);
    fr_val slope =
        rank > 1 ? fr_along(n->b, n->in[1], 1, rank) : fr_reshape(n->b, n->in[1], (fr_shape){0});
    return fr_prelu(n->b, n->in[0], slope);
}

static fr_val random_prelu(fr_torch_node *n) {
    if (fr_torch_flag(n, "training", false)) return fr_torch_refuse_training(n, "RReLU is random");
    double slope = (fr_torch_float(n, "lower", 1.0 / 8) + fr_torch_float(n, "upper", 1.0 / 3)) / 2;
    return fr_activate(n->b, n->in[0], (fr_activation){FR_LEAKY_RELU, slope});
}

static fr_val gelu(fr_torch_node *n) {
    return fr_gelu(n->b, n->in[0],
                   fr_torch_choice(n, "approximate", (const char *[]){"none", "tanh", NULL}));
}

static fr_val glu(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val x = fr_widen(b, n->in[0]);
    int axis = fr_torch_axis(n, "dim", -1, fr_rank(x));
    fr_dim half = fr_divide_evenly(b, fr_extent(x, axis), fr_int(b, 2), "the axis to halve");
    fr_val gate = fr_unary(b, &fr_op_sigmoid, fr_narrow(b, x, axis, half, half));
    return fr_mul(b, fr_narrow(b, x, axis, fr_int(b, 0), half), gate);
}

enum { PLAIN, LOG, SAFE };

static fr_val softmax(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val x = fr_cast(b, n->in[0], n->dtype);
    int axis = fr_torch_axis(n, "dim", -1, fr_rank(x));
    fr_val y = fr_softmax(b, x, axis, n->variant == LOG);
    if (n->variant != SAFE) return y;
    fr_val best = fr_reduce(b, FR_MAX, x, FR_AXIS(axis));
    return fr_select_or(b, fr_not(b, fr_eq(b, best, fr_scalar_like(b, x, -INFINITY))), y, 0);
}

static fr_val dropout(fr_torch_node *n) {
    double share = fr_torch_float(n, "p", 0);
    if (fr_torch_flag(n, "train", true) && share != 0)
        return fr_torch_refuse_training(n, "dropout is on");
    if (n->n_out > 1) n->out[1] = fr_full(n->b, FR_BOOL, n->in[0]->type.shape, 1);
    return n->in[0];
}

/* clang-format off */
FR_TORCH_ROWS(activation, "Activations",
    {"relu", activate, 1, .variant = FR_RELU},
    {"leaky_relu", activate, 1, .variant = FR_LEAKY_RELU},
    {"hardsigmoid", activate, 1, .variant = FR_HARD_SIGMOID},
    {"hardswish", activate, 1, .variant = FR_HARD_SWISH},
    {"selu", activate, 1, .variant = FR_SELU},
    {"celu", activate, 1, .variant = FR_CELU},
    {"mish", activate, 1, .variant = FR_MISH},
    {"silu", activate, 1, .variant = FR_SWISH},
    {"softshrink", activate, 1, .variant = FR_SHRINK},
    {"elu", elu, 1},
    {"softplus", softplus, 1},
    {"log_sigmoid", log_sigmoid, 1},
    {"hardtanh", hardtanh, 1, .variant = 1},
    {"relu6", hardtanh, 1, .variant = 6},
    {"threshold", threshold, 3},
    {"hardshrink", hardshrink, 1},
    {"prelu", prelu, 2},
    {"rrelu rrelu_with_noise_functional", random_prelu, 1, .ignored = "noise"},
    {"gelu", gelu, 1},
    {"glu", glu, 1, 1},
    {"softmax _softmax", softmax, 1, 1, FR_TORCH_ANY_RANK, .ignored = "half_to_float"},
    {"log_softmax _log_softmax", softmax, 1, 1, FR_TORCH_ANY_RANK, LOG, .ignored = "half_to_float"},
    {"_safe_softmax", softmax, 1, 1, FR_TORCH_ANY_RANK, SAFE},
    {"dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout, 1,
     .flags = FR_TORCH_VIEW},
    {"native_dropout", dropout, 1});
/* clang-format on */
