/* ONNX Runtime's convolutions and products with a fused activation, and the operators that it had
 * before the standard, or has besides. */
#include <string.h>

#include "import/onnx/importer.h"
#include "import/onnx/ops/window.h"
#include "oplib/linear_algebra.h"
#include "ops/activation.h"
#include "ops/compose.h"

/* Imports the node as the standard's operator whose row starts at opset `since`. The node's own row
 * must allow as many operands. */
static void import_as(fr_onnx_node *n, const char *op, int since) {
    n->opset = since;
    for (const fr_onnx_table *const *table = fr_onnx_tables; *table; table++) {
        for (int i = 0; !*(*table)->domain && i < (*table)->count; i++) {
            const fr_onnx_row *row = &(*table)->rows[i];
            if (row->since != since || strcmp(row->name, op) != 0) continue;
            n->variant = row->variant;
            row->import(n);
            return;
        }
    }
    fr_build_fail(n->b, FR_E_INTERNAL, "%s has no row for opset %d", op, since);
}

/* The row's variant is the opset in which the standard adopted the operator. */
static void adopted(fr_onnx_node *n) { import_as(n, n->site->proto->op, n->variant); }

static void expand_dims(fr_onnx_node *n) { import_as(n, "Unsqueeze", 13); }

static void range(fr_onnx_node *n) {
    if (!n->in[2]) n->in[2] = fr_scalar_like(n->b, n->in[0], 1);
    import_as(n, "Range", 11);
}

/* The same for a node whose first operand and result have their channels last. */
static void import_with_channels_last(fr_onnx_node *n, const char *op, int since) {
    if (!fr_expect_image(n->b, n->in[0])) return;
    n->in[0] = fr_channels_first(n->b, n->in[0]);
    import_as(n, op, since);
    if (!fr_failed(n->b)) n->out[0] = fr_channels_last(n->b, n->out[0]);
}

static void nhwc_max_pool(fr_onnx_node *n) { import_with_channels_last(n, "MaxPool", 1); }

static void qlinear_conv(fr_onnx_node *n) {
    bool channels_last = fr_onnx_flag(n, "channels_last", false);
    (channels_last ? import_with_channels_last : import_as)(n, "QLinearConv", 10);
}

/* ---- Fused activations. */

/* Those that can be fused, each with its defaults. `names` are FusedGemm's attributes for them. */
static const struct fused_activation {
    const char *op;
    fr_activation f;
    const char *names[2];
} fused_activations[] = {
    {"Celu", {FR_CELU, 1}, {"activation_alpha"}},
    {"Elu", {FR_ELU, 1}, {"activation_alpha"}},
    {"HardSigmoid", {FR_HARD_SIGMOID, 0.2F, 0.5}, {"activation_alpha", "activation_beta"}},
    {"HardSwish", {FR_HARD_SWISH}},
    {"LeakyRelu", {FR_LEAKY_RELU, 0.01F}, {"activation_alpha"}},
    {"Relu", {FR_RELU}},
    {"ScaledTanh", {FR_SCALED_TANH, 1, 1}, {"activation_alpha", "activation_beta"}},
    {"Selu", {FR_SELU, 1.67326319F, 1.05070102F}, {"activation_alpha", "activation_gamma"}},
    {"Sigmoid", {FR_SIGMOID}},
    {"Softplus", {FR_SOFTPLUS}},
    {"Softsign", {FR_SOFTSIGN}},
    {"Tanh", {FR_TANH}},
    {"ThresholdedRelu", {FR_THRESHOLDED_RELU, 1}, {"activation_alpha"}},
};

/* NULL if the build fails. */
static const struct fused_activation *find_activation(fr_onnx_node *n, const char *op) {
    for (int i = 0; i < FR_COUNT(fused_activations); i++)
        if (strcmp(fused_activations[i].op, op) == 0) return &fused_activations[i];
    fr_onnx_unsupported(n, "the activation \"%.100s\" is not supported", op);
    return NULL;
}

static fr_val activate_product(fr_onnx_node *n, fr_val y) {
    fr_builder *b = n->b;
    const char *op = fr_onnx_string(n, "activation", "");
    fr_onnx_ignore(n, "activation_alpha");
    fr_onnx_ignore(n, "activation_beta");
    fr_onnx_ignore(n, "activation_gamma");
    if (!*op) return y;
    if (strcmp(op, "ParametricSoftplus") == 0) {
        y = fr_mul_scalar(b, y, fr_onnx_float(n, "activation_beta", 1));
        y = fr_activate(b, y, (fr_activation){FR_SOFTPLUS});
        return fr_mul_scalar(b, y, fr_onnx_float(n, "activation_alpha", 1));
    }
    const struct fused_activation *found = find_activation(n, op);
    if (!found) return y;
    fr_activation f = found->f;
    if (found->names[0]) f.alpha = fr_onnx_float(n, found->names[0], f.alpha);
    if (found->names[1]) f.beta = fr_onnx_float(n, found->names[1], f.beta);
    return fr_activate(b, y, f);
}

static void fused_gemm(fr_onnx_node *n) {
    import_as(n, "Gemm", 1);
    if (!fr_failed(n->b)) n->out[0] = activate_product(n, n->out[0]);
}

static fr_val activate_convolution(fr_onnx_node *n, fr_val y) {
    const char *op = fr_onnx_string(n, "activation", "");
    fr_onnx_reals given = fr_onnx_float_list(n, "activation_params");
    if (!*op) return y;
    if (strcmp(op, "Clip") == 0) {
        if (given.count != 2) return fr_onnx_invalid(n, "Clip needs two activation_params");
        return fr_clamp_scalar(n->b, y, given.at[0], given.at[1]);
    }
    const struct fused_activation *found = find_activation(n, op);
    if (!found) return y;
    fr_activation f = found->f;
    if (given.count > 0) f.alpha = given.at[0];
    if (given.count > 1) f.beta = given.at[1];
    return fr_activate(n->b, y, f);
}

/* activation(conv(X, W) + B + Z). */
static void fused_conv(fr_onnx_node *n) {
    enum { X, W, B, Z };
    fr_builder *b = n->b;
    fr_val x = n->in[X];
    fr_val y = fr_convolve(b, x, n->in[W], n->in[B], fr_onnx_conv_attrs(n, x, n->in[W]));
    if (n->in[Z] && fr_expect_shape(b, n->in[Z], "the addend", y->type.shape))
        y = fr_add(b, y, n->in[Z]);
    n->out[0] = activate_convolution(n, y);
}

/* ---- Linear algebra. */

static void inverse(fr_onnx_node *n) { n->out[0] = fr_inverse(n->b, n->in[0]); }

/* The distance between each row of one matrix and each of another. It sums squared differences,
 * since |x|² + |y|² - 2 x·y cancels for points that are close. */
static void pairwise_distances(fr_onnx_node *n) {
    fr_builder *b = n->b;
    bool is_squared =
        fr_onnx_choice(n, "metric", (const char *const[]){"sqeuclidean", "euclidean", NULL}) == 0;
    fr_val x = n->in[0], y = n->in[1];
    if (!fr_expect_float(b, x, "the first operand") ||
        !fr_expect_rank(b, x, "the first operand", 2) ||
        !fr_expect_rank(b, y, "the second operand", 2))
        return;
    fr_dim width = fr_require_equal(b, fr_extent(x, 1), fr_extent(y, 1), "the lengths of the rows");
    fr_val rows = fr_reshape(b, fr_widen(b, x), FR_SHAPE(fr_extent(x, 0), fr_int(b, 1), width));
    fr_val gaps = fr_sub(b, rows, fr_reshape(b, fr_widen(b, y), FR_SHAPE(fr_extent(y, 0), width)));
    fr_val sums =
        fr_squeeze(b, fr_reduce(b, FR_SUM, fr_mul(b, gaps, gaps), FR_AXIS(2)), FR_AXIS(2));
    n->out[0] = fr_cast(b, is_squared ? sums : fr_unary(b, &fr_op_sqrt, sums), fr_dtype_of(x));
}

/* clang-format off */
FR_ONNX_ROWS(microsoft_layers, "com.microsoft",
    {"CDist", 1, pairwise_distances, 2, 2},
    {"ExpandDims", 1, expand_dims, 2, 2},
    {"FusedConv", 1, fused_conv, 2, 4},
    {"FusedGemm", 1, fused_gemm, 2, 3},
    {"GatherND", 1, adopted, 2, 2, .variant = 11},
    {"GridSample", 1, adopted, 2, 2, .variant = 16},
    {"Inverse", 1, inverse, 1, 1},
    {"NhwcMaxPool", 1, nhwc_max_pool, 1, 1},
    {"QLinearConv", 1, qlinear_conv, 8, 9},
    {"Range", 1, range, 2, 3},
    {"Trilu", 1, adopted, 1, 2, .variant = 14});
/* clang-format on */
