/* The operators that onnxruntime.quantization writes besides the standard's. Products stay in
 * integers; the others dequantise, compute and quantise, and fusion makes that one pass. */
#include "import/onnx/ops/quantized.h"

#include "import/onnx/importer.h"
#include "import/onnx/ops/attention.h"
#include "import/onnx/ops/recurrent.h"
#include "import/onnx/ops/window.h"
#include "oplib/linear_algebra.h"
#include "ops/activation.h"
#include "ops/compose.h"

/* Dequantises operand `first`, with the scale and the zero point that follow it. */
static fr_val real_operand(fr_onnx_node *n, int first) {
    fr_quantized x = fr_onnx_quantized(n, first);
    if (!fr_expect(n->b, x.q && x.scale, "an operand or its scale is missing"))
        return n->b->placeholder;
    return fr_dequantize(n->b, x.q, fr_onnx_scalar(n, x.scale),
                         x.zero ? fr_onnx_scalar(n, x.zero) : NULL);
}

/* Quantises `y` as the node's result, with the scale that is operand `first` and the zero point
 * after it. Without a zero point, the result has the element type of `model`. */
static void give_quantized(fr_onnx_node *n, fr_val y, int first, fr_val model) {
    fr_val scale = n->in[first], zero = n->in[first + 1];
    if (!fr_expect(n->b, scale != NULL, "the result's scale is missing")) return;
    n->out[0] =
        fr_quantize(n->b, y, fr_onnx_scalar(n, scale), zero ? fr_onnx_scalar(n, zero) : NULL,
                    fr_dtype_of(zero ? zero : model), true);
}

/* ---- Operators that dequantise, compute in floats and quantise. */

enum { ADD, MUL };

static void binary(fr_onnx_node *n) {
    fr_val x = real_operand(n, 0), y = real_operand(n, 3);
    give_quantized(n, n->variant == ADD ? fr_add(n->b, x, y) : fr_mul(n->b, x, y), 6, n->in[0]);
}

static void activation(fr_onnx_node *n) {
    fr_activation f = {(fr_activation_kind)n->variant, fr_onnx_float(n, "alpha", 0.01F)};
    give_quantized(n, fr_activate(n->b, real_operand(n, 0), f), 3, n->in[0]);
}

static void where(fr_onnx_node *n) {
    fr_val yes = real_operand(n, 1);
    give_quantized(n, fr_select(n->b, n->in[0], yes, real_operand(n, 4)), 7, n->in[1]);
}

static void softmax(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = real_operand(n, 0);
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", -1), fr_rank(x));
    fr_val rows = fr_onnx_int(n, "opset", 13) < 13 ? fr_merge_axes(b, x, axis, fr_rank(x)) : x;
    give_quantized(n, fr_reshape(b, fr_softmax(b, rows, axis, false), x->type.shape), 3, n->in[0]);
}

static void concat(fr_onnx_node *n) {
    int count = (n->n_in - 2) / 3;
    if (!fr_expect(n->b, n->n_in == 2 + 3 * count, "each part needs a scale and a zero point"))
        return;
    fr_val *parts = FR_NEW(n->b->arena, fr_val, count);
    for (int i = 0; i < count; i++) parts[i] = real_operand(n, 2 + 3 * i);
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", 0), fr_rank(parts[0]));
    give_quantized(n, fr_concat(n->b, count, parts, axis), 0, n->in[2]);
}

/* Unlike in AveragePool, count_include_pad also counts what ceil_mode adds beyond the padding. */
static fr_val windowed_average(fr_onnx_node *n, fr_val x) {
    fr_pooling p = fr_onnx_pooling(n, x);
    p.counts_overhang = true;
    return fr_average_pool(n->b, x, p, fr_onnx_flag(n, "count_include_pad", false));
}

enum { WINDOWED, GLOBAL };

static void average_pool(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = real_operand(n, 0), y;
    bool channels_last = fr_onnx_flag(n, "channels_last", false);
    if (!fr_expect_image(b, x)) return;
    if (channels_last) x = fr_channels_first(b, x);
    if (n->variant == GLOBAL)
        y = fr_mean(b, x, fr_axis_range(2, fr_rank(n->in[0])));
    else
        y = windowed_average(n, x);
    give_quantized(n, channels_last ? fr_channels_last(b, y) : y, 3, n->in[0]);
}

/* ---- Products. */

/* The product has the type of the scales. */
static fr_val real_product(fr_builder *b, fr_quantized x, fr_quantized y, fr_val bias) {
    fr_val unit, sums = fr_onnx_integer_matmul(b, x, y, &unit);
    if (!fr_expect(b, unit != NULL, "a scale is missing")) return b->placeholder;
    fr_val real = fr_dequantize(b, sums, unit, NULL);
    return fr_cast(b, bias ? fr_add(b, real, fr_widen(b, bias)) : real, fr_dtype_of(x.scale));
}

static void dynamic_quantize_matmul(fr_onnx_node *n) {
    n->out[0] = real_product(n->b, fr_quantize_dynamically(n->b, n->in[0]), fr_onnx_quantized(n, 1),
                             n->in[4]);
}

static void matmul_integer_to_float(fr_onnx_node *n) {
    fr_val *in = n->in;
    /* Both scales broadcast to the product, so a vector has an entry for each column. */
    fr_val scale = fr_rank(in[2]) == 1 ? fr_with_rank(n->b, in[2], 2) : in[2];
    n->out[0] = real_product(n->b, (fr_quantized){in[0], scale, in[4]},
                             (fr_quantized){in[1], in[3], in[5]}, in[6]);
}

static void gemm(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_quantized x = fr_onnx_quantized(n, 0), y = fr_onnx_quantized(n, 3);
    if (fr_onnx_flag(n, "transA", false)) x.q = fr_transpose_matrices(b, x.q);
    if (fr_onnx_flag(n, "transB", false)) y.q = fr_transpose_matrices(b, y.q);
    fr_val unit, sums = fr_scale_shift(b, fr_onnx_integer_matmul(b, x, y, &unit), NULL, n->in[6]);
    unit = fr_mul_scalar(b, unit, fr_onnx_float(n, "alpha", 1));
    n->out[0] = n->in[7] ? fr_onnx_requantize(b, sums, unit, n->in[7], n->in[8])
                         : fr_dequantize(b, sums, unit, NULL);
}

static void attention(fr_onnx_node *n) {
    fr_val *in = n->in;
    fr_val packed = real_product(n->b, (fr_quantized){in[0], in[3], in[6]},
                                 (fr_quantized){in[1], in[4], in[7]}, in[2]);
    if (fr_onnx_flag(n, "do_rotary", false) || fr_onnx_flag(n, "past_present_share_buffer", false))
        fr_onnx_unsupported(n, "do_rotary and past_present_share_buffer are not supported");
    fr_onnx_packed_attention(n, packed, in[5], in[8], NULL, NULL);
}

/* Dequantises the LSTM weights that are operand `index`. Their scale and zero point, from operand
 * `first` on, are [directions] or [directions, columns]. */
static fr_val lstm_weights(fr_onnx_node *n, int index, int first) {
    fr_builder *b = n->b;
    fr_val parameters[2];
    for (int i = 0; i < 2; i++) {
        fr_val v = n->in[first + i];
        if (!fr_expect_rank_within(b, v, "the weights' scale or zero point", 1, 2))
            return b->placeholder;
        parameters[i] = fr_unsqueeze(b, v, fr_axis_range(1, 4 - fr_rank(v)));
    }
    return fr_dequantize(b, n->in[index], parameters[0], parameters[1]);
}

static void dynamic_quantize_lstm(fr_onnx_node *n) {
    fr_val w = lstm_weights(n, 1, 8);
    fr_onnx_recurrent(n, FR_LSTM, w, lstm_weights(n, 2, 10));
}

/* clang-format off */
FR_ONNX_ROWS(microsoft_quantized, "com.microsoft",
    {"DequantizeLinear", 1, fr_onnx_dequantize_linear, 2, 3},
    {"DynamicQuantizeLSTM", 1, dynamic_quantize_lstm, 3, 12,
     "The input and the state stay in float32, where ONNX Runtime quantises them too."},
    {"DynamicQuantizeMatMul", 1, dynamic_quantize_matmul, 3, 5},
    {"MatMulIntegerToFloat", 1, matmul_integer_to_float, 4, 7,
     "The bias is never scaled. ONNX Runtime scales it too by a scale that is not one number or row."},
    {"QAttention", 1, attention, 5, 9, "As Attention."},
    {"QGemm", 1, gemm, 6, 9},
    {"QLinearAdd", 1, binary, 2, 8, .variant = ADD},
    {"QLinearAveragePool", 1, average_pool, 2, 5, .variant = WINDOWED},
    {"QLinearConcat", 1, concat, 5, FR_ONNX_MANY},
    {"QLinearGlobalAveragePool", 1, average_pool, 5, 5, .variant = GLOBAL},
    {"QLinearLeakyRelu", 1, activation, 2, 5, .variant = FR_LEAKY_RELU},
    {"QLinearMul", 1, binary, 2, 8, .variant = MUL},
    {"QLinearSigmoid", 1, activation, 2, 5, .variant = FR_SIGMOID},
    {"QLinearSoftmax", 1, softmax, 2, 5},
    {"QLinearWhere", 1, where, 9, 9},
    {"QuantizeLinear", 1, fr_onnx_quantize_linear, 2, 3});
/* clang-format on */
