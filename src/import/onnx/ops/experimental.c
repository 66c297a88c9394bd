/* Operators that the standard called experimental and then withdrew. Early converters wrote them,
 * and ONNX Runtime still runs them. */
#include "import/onnx/importer.h"

#include "oplib/normalization.h"
#include "oplib/slicing.h"
#include "ops/activation.h"
#include "ops/compose.h"

static fr_val affine_map(fr_builder *b, fr_val x, double scale, double shift) {
    return fr_activate(b, x, (fr_activation){FR_AFFINE, scale, shift});
}

static void affine(fr_onnx_node *n) {
    double alpha = fr_onnx_float(n, "alpha", 1);
    n->out[0] = affine_map(n->b, n->in[0], alpha, fr_onnx_float(n, "beta", 0));
}

static void scale(fr_onnx_node *n) {
    n->out[0] = fr_mul_scalar(n->b, n->in[0], fr_onnx_float(n, "scale", 1));
}

/* alpha f(beta x) */
static void scaled_activation(fr_onnx_node *n) {
    if (!fr_onnx_needs(n, "alpha") || !fr_onnx_needs(n, "beta")) return;
    fr_val x = fr_mul_scalar(n->b, n->in[0], fr_onnx_float(n, "beta", 1));
    x = fr_activate(n->b, x, (fr_activation){(fr_activation_kind)n->variant});
    n->out[0] = fr_mul_scalar(n->b, x, fr_onnx_float(n, "alpha", 1));
}

static void image_scaler(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    if (!fr_expect_rank(b, x, "the input", 4)) return;
    n->out[0] = fr_mul_scalar(b, x, fr_onnx_float(n, "scale", 1));
    fr_onnx_reals stated = fr_onnx_float_list(n, "bias");
    if (stated.count == 0) return;
    fr_dim channels = fr_int(b, stated.count);
    fr_require_equal(b, fr_extent(x, 1), channels, "the numbers of channels and of biases");
    fr_val bias = fr_literal(b, (fr_type){FR_F64, FR_SHAPE(channels)}, stated.at);
    n->out[0] = fr_add(b, n->out[0], fr_along(b, fr_cast(b, bias, fr_dtype_of(x)), 1, 4));
}

/* `border` is left, top, right, bottom. `scale` is a height and a width, which replace the last
 * two. */
static void crop(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_ints border = fr_onnx_ints(n, "border", 4, 0), sizes = fr_onnx_ints(n, "scale", 2, -1);
    if (!fr_expect_rank(b, x, "the input", 4)) return;
    for (int i = 0; i < 2; i++) {
        fr_dim start = fr_int(b, border.at[1 - i]), size = fr_extent(x, 2 + i);
        fr_dim length = sizes.at[i] >= 0
                            ? fr_int(b, sizes.at[i])
                            : fr_dim_sub(fr_dim_sub(size, start), fr_int(b, border.at[3 - i]));
        fr_require(b, fr_dim_le(fr_dim_add(start, length), size), "the crop leaves a size of {}",
                   FR_SHAPE(size));
        x = fr_narrow(b, x, 2 + i, fr_as_extent(b, start), fr_as_extent(b, length));
    }
    n->out[0] = x;
}

static void mean_variance_normalization(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    if (!fr_expect_rank(b, x, "the input", 4)) return;
    fr_axes axes = fr_axis_range(0, 4);
    if (!fr_onnx_flag(n, "across_channels", false)) axes &= ~FR_AXIS(1);
    fr_moments moments = fr_moments_of(b, x, axes, false);
    n->out[0] = fr_sub(b, x, moments.mean);
    if (fr_onnx_flag(n, "normalize_variance", true))
        n->out[0] = fr_div(b, n->out[0], fr_unary(b, &fr_op_sqrt, moments.variance));
}

/* clang-format off */
FR_ONNX_ROWS(experimental, "",
    {"Affine", 1, affine, 1, 1},
    {"Crop", 1, crop, 1, 1},
    {"ImageScaler", 1, image_scaler, 1, 1},
    {"MeanVarianceNormalization", 1, mean_variance_normalization, 1, 1},
    {"ParametricSoftplus", 1, scaled_activation, 1, 1, .variant = FR_SOFTPLUS},
    {"Scale", 1, scale, 1, 1},
    {"ScaledTanh", 1, scaled_activation, 1, 1, .variant = FR_TANH});
/* clang-format on */
