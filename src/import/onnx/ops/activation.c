/* Activations and the softmax family. */
#include "import/onnx/node.h"

#include "ops/activation.h"
#include "ops/compose.h"
#include "ops/layers.h"

/* Which attributes give an activation's two parameters, and their defaults. */
static const struct {
    const char *alpha, *beta;
    float default_alpha, default_beta;
} parameters[] = {
    [FR_LEAKY_RELU] = {"alpha", NULL, 0.01F},
    [FR_THRESHOLDED_RELU] = {"alpha", NULL, 1},
    [FR_HARD_SIGMOID] = {"alpha", "beta", 0.2F, 0.5F},
    [FR_ELU] = {"alpha", NULL, 1},
    [FR_SELU] = {"alpha", "gamma", 1.67326319F, 1.05070102F},
    [FR_CELU] = {"alpha", NULL, 1},
    [FR_SWISH] = {"alpha", NULL, 1},
    [FR_SHRINK] = {"lambd", "bias", 0.5F, 0},
};

static void activation(fr_onnx_node *n) {
    fr_activation f = {.kind = (fr_activation_kind)n->variant};
    const char *alpha = parameters[f.kind].alpha, *beta = parameters[f.kind].beta;
    if (alpha) f.alpha = fr_onnx_float(n, alpha, parameters[f.kind].default_alpha);
    if (beta) f.beta = fr_onnx_float(n, beta, parameters[f.kind].default_beta);
    n->out[0] = fr_activate(n->b, n->in[0], f);
}

static void prelu(fr_onnx_node *n) {
    fr_val x = n->in[0], slope = n->in[1];
    /* Before opset 7, which added broadcasting, a vector held a slope for each channel. */
    if (n->opset < 7 && fr_rank(slope) == 1 && fr_rank(x) > 1)
        slope = fr_along(n->b, slope, 1, fr_rank(x));
    n->out[0] = fr_prelu(n->b, x, slope);
}

static bool is_tanh_form(fr_onnx_node *n) {
    return fr_onnx_choice(n, "approximate", (const char *const[]){"none", "tanh", NULL}) == 1;
}

static void gelu(fr_onnx_node *n) { n->out[0] = fr_gelu(n->b, n->in[0], is_tanh_form(n)); }

/* A gated linear unit's result, given its gate after the activation. */
static fr_val gated(fr_onnx_node *n, fr_val gate) {
    fr_builder *b = n->b;
    fr_expect_shape(b, n->in[1], "the value", gate->type.shape);
    return fr_cast(b, fr_mul(b, gate, fr_widen(b, n->in[1])), fr_dtype_of(n->in[0]));
}

static void geglu(fr_onnx_node *n) {
    n->out[0] = gated(n, fr_gelu(n->b, fr_widen(n->b, n->in[0]), is_tanh_form(n)));
}

static void swiglu(fr_onnx_node *n) {
    fr_activation swish = {FR_SWISH, fr_onnx_float(n, "alpha", 1)};
    n->out[0] = gated(n, fr_activate(n->b, fr_widen(n->b, n->in[0]), swish));
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

/* Before opset 13, the softmax family treats all the axes from `axis` on as one. */
static void softmax(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    bool flattens = n->opset < 13;
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", flattens ? 1 : -1), fr_rank(x));
    if (flattens) x = fr_merge_axes(b, x, axis, fr_rank(x));
    fr_val y = n->variant == HARDMAX ? fr_hardmax(b, x, axis)
                                     : fr_softmax(b, x, axis, n->variant == LOG_SOFTMAX);
    n->out[0] = fr_reshape(b, y, n->in[0]->type.shape);
}

/* clang-format off */
FR_ONNX_ROWS(activation, "",
    {"Celu", 12, activation, 1, 1, .variant = FR_CELU},
    {"Elu", 1, activation, 1, 1, .variant = FR_ELU},
    {"GeGLU", 29, geglu, 2, 2},
    {"Gelu", 20, gelu, 1, 1},
    {"HardSigmoid", 1, activation, 1, 1, .variant = FR_HARD_SIGMOID},
    {"HardSwish", 14, activation, 1, 1, .variant = FR_HARD_SWISH},
    {"Hardmax", 1, softmax, 1, 1, .variant = HARDMAX},
    {"LeakyRelu", 1, activation, 1, 1, .variant = FR_LEAKY_RELU},
    {"LogSoftmax", 1, softmax, 1, 1, .variant = LOG_SOFTMAX},
    {"Mish", 18, activation, 1, 1, .variant = FR_MISH},
    {"PRelu", 6, prelu, 2, 2},
    {"Relu", 1, activation, 1, 1, .variant = FR_RELU},
    {"Selu", 6, activation, 1, 1, .variant = FR_SELU},
    {"Shrink", 9, activation, 1, 1, .variant = FR_SHRINK},
    {"Softmax", 1, softmax, 1, 1, .variant = SOFTMAX},
    {"Softplus", 1, activation, 1, 1, .variant = FR_SOFTPLUS},
    {"Softsign", 1, activation, 1, 1, .variant = FR_SOFTSIGN},
    {"SwiGLU", 28, swiglu, 2, 2},
    {"Swish", 24, activation, 1, 1, .variant = FR_SWISH},
    {"ThresholdedRelu", 1, activation, 1, 1, .variant = FR_THRESHOLDED_RELU});
/* clang-format on */
