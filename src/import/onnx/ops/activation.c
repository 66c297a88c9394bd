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

static void gelu(fr_onnx_node *n) {
    static const char *const forms[] = {"none", "tanh", NULL};
    n->out[0] = fr_gelu(n->b, n->in[0], fr_onnx_choice(n, "approximate", forms) == 1);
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
    {"Swish", 24, activation, 1, 1, .variant = FR_SWISH},
    {"ThresholdedRelu", 1, activation, 1, 1, .variant = FR_THRESHOLDED_RELU});
/* clang-format on */
