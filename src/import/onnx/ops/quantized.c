/* The standard's quantised operators. */
#include "import/onnx/ops/quantized.h"

#include "import/onnx/ops/window.h"
#include "ops/coded.h"
#include "ops/compose.h"
#include "ops/storage_types.h"

fr_quantized fr_onnx_quantized(const fr_onnx_node *n, int first) {
    return (fr_quantized){n->in[first], n->in[first + 1], n->in[first + 2]};
}

/* ---- QuantizeLinear and DequantizeLinear */

/* A scale or zero point, reshaped to broadcast to the input. The attribute `axis` is ignored for a
 * single scale, and may then be out of range. */
static fr_val parameter(fr_onnx_node *n, int index) {
    const fr_shape *shape = &n->in[0]->type.shape;
    int64_t axis = fr_onnx_int(n, "axis", 1);
    if (axis < 0) axis += shape->rank;
    return fr_spread_parameter(n->b, n->in[index], shape,
                               axis >= 0 && axis < shape->rank ? (int)axis : -1,
                               fr_onnx_int(n, "block_size", 0));
}

void fr_onnx_quantize_linear(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val scale = parameter(n, 1);
    fr_dtype to = fr_onnx_dtype(n, "output_dtype", n->in[2] ? fr_dtype_of(n->in[2]) : FR_U8);
    if (n->in[2]) fr_expect_dtype(b, n->in[2], "with this output_dtype, the zero point", to);
    fr_dtype precision = fr_onnx_dtype(
        n, "precision", fr_is_float(fr_dtype_of(scale)) ? fr_dtype_of(scale) : FR_F64);
    n->out[0] = fr_quantize(b, fr_cast(b, n->in[0], precision), fr_cast(b, scale, precision),
                            parameter(n, 2), to, fr_onnx_flag(n, "saturate", true));
}

/* Whether the input is a constant whose integers have a scale for each block. */
static bool has_blocked_weights(fr_onnx_node *n) {
    fr_dtype dtype = fr_unpacked_dtype(fr_dtype_of(n->in[0]));
    int64_t block = fr_onnx_int(n, "block_size", 0);
    return n->in[0]->constant && (dtype == FR_I8 || dtype == FR_U8) && block > 0 &&
           block <= INT32_MAX && fr_static_elements(&n->in[1]->type.shape) > 1 &&
           fr_dtype_of(n->in[1]) != FR_F64;
}

static void dequantize_blocked_weights(fr_onnx_node *n) {
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", 1), fr_rank(n->in[0]));
    fr_dtype to = fr_onnx_dtype(n, "output_dtype", fr_unpacked_dtype(fr_dtype_of(n->in[1])));
    if (fr_failed(n->b)) return;
    n->out[0] = fr_cast(n->b,
                        fr_dequantize_blocks(n->b, n->in[0], n->in[1], n->in[2], axis,
                                             (int)fr_onnx_int(n, "block_size", 0)),
                        to);
}

void fr_onnx_dequantize_linear(fr_onnx_node *n) {
    fr_builder *b = n->b;
    if (has_blocked_weights(n)) {
        dequantize_blocked_weights(n);
        return;
    }
    fr_val scale = parameter(n, 1);
    fr_dtype to = fr_onnx_dtype(n, "output_dtype", fr_dtype_of(scale));
    if (to != fr_dtype_of(scale)) scale = fr_widen(b, scale);
    n->out[0] = fr_cast(b, fr_dequantize(b, n->in[0], scale, parameter(n, 2)), to);
}

static void dynamic_quantize_linear(fr_onnx_node *n) {
    fr_quantized y = fr_quantize_dynamically(n->b, n->in[0]);
    n->out[0] = y.q;
    n->out[1] = y.scale;
    n->out[2] = y.zero;
}

/* ---- Products. */

/* Reshapes a product's scale or zero point: one element becomes a scalar, and with `rows` a vector
 * becomes a column, so that it applies to the rows of a matrix. */
static fr_val product_parameter(fr_builder *b, fr_val v, bool rows) {
    if (!v) return NULL;
    v = fr_widen(b, fr_unpack(b, v));
    if (fr_dim_is(fr_elements(b, v), 1)) return fr_reshape(b, v, (fr_shape){0});
    return rows && fr_rank(v) == 1 ? fr_along(b, v, 0, 2) : v;
}

static fr_quantized as_factor(fr_builder *b, fr_quantized x, bool left) {
    x.q = fr_unpack(b, x.q);
    if (fr_rank(x.q) == 1) x.q = fr_unsqueeze(b, x.q, FR_AXIS(left ? 0 : 1));
    return (fr_quantized){x.q, product_parameter(b, x.scale, left),
                          product_parameter(b, x.zero, left)};
}

/* Drops from a product the axes that were added to turn vector operands into matrices. */
static fr_val drop_vector_axes(fr_builder *b, fr_val product, fr_val x, fr_val y) {
    if (fr_failed(b)) return product;
    int rank = fr_rank(product);
    return fr_squeeze(b, product,
                      (fr_rank(x) == 1 ? FR_AXIS(rank - 2) : 0) |
                          (fr_rank(y) == 1 ? FR_AXIS(rank - 1) : 0));
}

fr_val fr_onnx_integer_matmul(fr_builder *b, fr_quantized x, fr_quantized y, fr_val *scale) {
    fr_quantized left = as_factor(b, x, true), right = as_factor(b, y, false);
    fr_val sums = fr_integer_matmul(b, left.q, right.q, left.zero, right.zero);
    *scale = left.scale && right.scale ? fr_mul(b, left.scale, right.scale) : NULL;
    if (*scale && fr_rank(*scale) > 1) *scale = drop_vector_axes(b, *scale, x.q, y.q);
    return drop_vector_axes(b, sums, x.q, y.q);
}

fr_val fr_onnx_requantize(fr_builder *b, fr_val sums, fr_val unit, fr_val scale, fr_val zero) {
    if (!fr_expect(b, unit && scale && zero, "a scale or zero point is missing"))
        return b->placeholder;
    fr_val steps =
        fr_dequantize(b, sums, fr_div(b, unit, product_parameter(b, scale, false)), NULL);
    return fr_quantize(b, steps, fr_scalar_like(b, steps, 1), product_parameter(b, zero, false),
                       fr_dtype_of(zero), true);
}

static void matmul_integer(fr_onnx_node *n) {
    fr_val unit;
    n->out[0] = fr_onnx_integer_matmul(n->b, (fr_quantized){.q = n->in[0], .zero = n->in[2]},
                                       (fr_quantized){.q = n->in[1], .zero = n->in[3]}, &unit);
}

static fr_val real_factor(fr_builder *b, fr_quantized x, bool left) {
    x = as_factor(b, x, left);
    return fr_dequantize(b, x.q, x.scale, x.zero);
}

static void qlinear_matmul(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_quantized x = fr_onnx_quantized(n, 0), y = fr_onnx_quantized(n, 3);
    fr_val scale = n->in[6], zero = n->in[7], unit;
    if (fr_is_integer(fr_dtype_of(x.q)) && fr_is_integer(fr_dtype_of(y.q))) {
        fr_val sums = fr_onnx_integer_matmul(b, x, y, &unit);
        n->out[0] = fr_onnx_requantize(b, sums, unit, scale, zero);
        return;
    }
    fr_val product = drop_vector_axes(
        b, fr_matmul(b, real_factor(b, x, true), real_factor(b, y, false)), x.q, y.q);
    n->out[0] = fr_quantize(b, product, product_parameter(b, scale, false),
                            product_parameter(b, zero, false), fr_dtype_of(zero), true);
}

/* The int32 convolution of the node's first operand. The result is channels-last. */
static fr_val integer_conv(fr_onnx_node *n, fr_val w, fr_val x_zero, fr_val w_zero) {
    fr_builder *b = n->b;
    fr_conv_attrs attrs = fr_onnx_conv_attrs(n, n->in[0], w);
    if (fr_failed(b)) return b->placeholder;
    return fr_integer_conv(b, fr_channels_last(b, n->in[0]), fr_filter_last(b, w),
                           product_parameter(b, x_zero, false), product_parameter(b, w_zero, false),
                           attrs);
}

static void conv_integer(fr_onnx_node *n) {
    n->out[0] = fr_channels_first(n->b, integer_conv(n, n->in[1], n->in[2], n->in[3]));
}

static void qlinear_conv(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_quantized x = fr_onnx_quantized(n, 0), w = fr_onnx_quantized(n, 3);
    fr_val sums = integer_conv(n, w.q, x.zero, w.zero), bias = n->in[8];
    if (bias && !fr_failed(b) && fr_expect_shape(b, bias, "the bias", FR_SHAPE(fr_extent(w.q, 0))))
        sums = fr_add(b, sums, bias);
    fr_val unit =
        fr_mul(b, product_parameter(b, x.scale, false), product_parameter(b, w.scale, false));
    n->out[0] = fr_channels_first(b, fr_onnx_requantize(b, sums, unit, n->in[6], n->in[7]));
}

/* clang-format off */
FR_ONNX_ROWS(quantized, "",
    {"ConvInteger", 10, conv_integer, 2, 4},
    {"DequantizeLinear", 10, fr_onnx_dequantize_linear, 2, 3},
    {"DynamicQuantizeLinear", 11, dynamic_quantize_linear, 1, 1},
    {"MatMulInteger", 10, matmul_integer, 2, 4},
    {"QLinearConv", 10, qlinear_conv, 8, 9},
    {"QLinearMatMul", 10, qlinear_matmul, 8, 8},
    {"QuantizeLinear", 10, fr_onnx_quantize_linear, 2, 3});
/* clang-format on */
