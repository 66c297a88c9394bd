#include "ops/quantized.h"

#include <math.h>

#include "ops/compose.h"
#include "ops/expect.h"
#include "ops/storage_types.h"

static bool is_byte(fr_dtype dtype) { return dtype == FR_I8 || dtype == FR_U8; }

static fr_val zero_or_default(fr_builder *b, fr_val zero, fr_dtype dtype) {
    return zero ? zero : fr_scalar_int(b, dtype, 0);
}

static bool is_scalar_zero(fr_val v) {
    double value;
    return fr_is_scalar_literal(v, &value) && value == 0;
}

/* ---- quantize and dequantize */

static bool expect_parameters(fr_builder *b, fr_val x, fr_val scale, fr_val zero) {
    return fr_expect_float(b, scale, "the scale") &&
           fr_expect_broadcast(b, scale, "the scale", x->type.shape) &&
           fr_expect_broadcast(b, zero, "the zero point", x->type.shape);
}

/* The standard divides in the scale's type. */
static fr_val in_steps(fr_builder *b, fr_val x, fr_val scale) {
    return fr_widen(b, fr_rounding_cast(b, fr_div(b, x, scale), fr_dtype_of(scale)));
}

static fr_val quantize_to_integer(fr_builder *b, fr_val x, fr_val scale, fr_val zero, fr_dtype to) {
    double levels = ldexp(1, fr_dtype_bits(to));
    double low = fr_is_signed(fr_unpacked_dtype(to)) ? -levels / 2 : 0;
    fr_val q = fr_unary(b, &fr_op_round, in_steps(b, x, scale));
    if (!is_scalar_zero(zero)) q = fr_add(b, q, fr_cast(b, zero, fr_dtype_of(q)));
    if (is_byte(to)) return fr_cast(b, q, to); /* the cast saturates */
    return fr_convert(b, fr_clamp_scalar(b, q, low, low + levels - 1), to, (fr_convert_options){0});
}

static void quantize_infer(fr_builder *b, fr_node *n) {
    if (!fr_expect_operands(b, n, 3)) return;
    fr_val x = n->in[0], scale = n->in[1], zero = n->in[2];
    if (expect_parameters(b, x, scale, zero) &&
        fr_expect_dtype(b, x, "the input", fr_dtype_of(scale)) &&
        fr_expect(b, is_byte(fr_dtype_of(zero)), "the zero point must be int8 or uint8"))
        fr_add_result(b, n, (fr_type){fr_dtype_of(zero), x->type.shape});
}

static void quantize_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    out[0] = quantize_to_integer(b, n->in[0], n->in[1], n->in[2], fr_dtype_of(n->in[2]));
}

const fr_op fr_op_quantize = {
    .name = "quantize", .infer = quantize_infer, .expand = quantize_expand};

fr_val fr_quantize(fr_builder *b, fr_val x, fr_val scale, fr_val zero, fr_dtype to, bool saturate) {
    fr_dtype unpacked = fr_unpacked_dtype(to);
    bool centred = !zero;
    zero = fr_unpack(b, zero_or_default(b, zero, unpacked));
    if (!fr_expect_dtype(b, zero, "the zero point", unpacked)) return b->placeholder;
    if (is_byte(to)) return FR_APPLY(b, &fr_op_quantize, NULL, x, scale, zero);
    if (!expect_parameters(b, x, scale, zero)) return b->placeholder;
    if (fr_is_integer(unpacked)) return quantize_to_integer(b, x, scale, zero, to);
    fr_val q = in_steps(b, x, scale);
    if (!centred) q = fr_add(b, q, fr_cast(b, zero, fr_dtype_of(q)));
    return fr_convert(b, q, to, (fr_convert_options){.saturate = saturate});
}

static fr_val dequantize_plainly(fr_builder *b, fr_val x, fr_val scale, fr_val zero) {
    fr_val wide_scale = fr_widen(b, scale);
    fr_dtype wide = fr_dtype_of(wide_scale);
    fr_val steps = fr_cast(b, x, wide);
    if (!is_scalar_zero(zero)) steps = fr_sub(b, steps, fr_cast(b, zero, wide));
    return fr_cast(b, fr_mul(b, steps, wide_scale), fr_dtype_of(scale));
}

static bool dequantizes_whole(fr_dtype dtype) { return is_byte(dtype) || dtype == FR_I32; }

static void dequantize_infer(fr_builder *b, fr_node *n) {
    if (!fr_expect_operands(b, n, 3)) return;
    fr_val x = n->in[0], scale = n->in[1], zero = n->in[2];
    if (expect_parameters(b, x, scale, zero) &&
        fr_expect_dtype(b, zero, "the zero point", fr_dtype_of(x)) &&
        fr_expect(b, dequantizes_whole(fr_dtype_of(x)), "the input must be int8, uint8 or int32"))
        fr_add_result(b, n, (fr_type){fr_dtype_of(scale), x->type.shape});
}

static void dequantize_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    out[0] = dequantize_plainly(b, n->in[0], n->in[1], n->in[2]);
}

const fr_op fr_op_dequantize = {
    .name = "dequantize", .infer = dequantize_infer, .expand = dequantize_expand};

fr_val fr_dequantize(fr_builder *b, fr_val x, fr_val scale, fr_val zero) {
    x = fr_unpack(b, x);
    zero = fr_unpack(b, zero_or_default(b, zero, fr_dtype_of(x)));
    if (dequantizes_whole(fr_dtype_of(x)))
        return FR_APPLY(b, &fr_op_dequantize, NULL, x, scale, zero);
    if (!expect_parameters(b, x, scale, zero)) return b->placeholder;
    return dequantize_plainly(b, x, scale, zero);
}

/* ---- integer_matmul and integer_conv */

/* Infers an integer product's result type: the one that the operator `plain` gives for int32
 * operands of the same shapes. */
static bool infer_product(fr_builder *b, fr_node *n, const fr_op *plain) {
    if (!fr_expect_operands(b, n, 4)) return false;
    fr_val wide[2];
    for (int i = 0; i < 2; i++) {
        fr_dtype dtype = fr_dtype_of(n->in[i]);
        if (!fr_expect(b, is_byte(dtype), "the factors must be int8 or uint8") ||
            !fr_expect_dtype(b, n->in[i + 2], "the zero point", dtype))
            return false;
        wide[i] = fr_value_new(b->graph, FR_PARAMETER, (fr_type){FR_I32, n->in[i]->type.shape});
    }
    fr_node *model = fr_node_new(b, plain, n->attrs, 2, wide);
    plain->infer(b, model);
    if (fr_failed(b)) return false;
    fr_add_result(b, n, model->out[0]->type);
    return true;
}

static fr_val centred(fr_builder *b, fr_val q, fr_val zero) {
    return fr_sub(b, fr_cast(b, q, FR_I32), fr_cast(b, zero, FR_I32));
}

static fr_val centred_factor(fr_builder *b, const fr_node *n, int index) {
    return centred(b, n->in[index], n->in[index + 2]);
}

static void integer_matmul_infer(fr_builder *b, fr_node *n) {
    if (!infer_product(b, n, &fr_op_matmul)) return;
    for (int i = 0; i < 2; i++) {
        fr_shape shape = n->in[i]->type.shape;
        shape.at[shape.rank - 1 - i] = fr_int(b, 1); /* the axis that is summed */
        fr_expect_broadcast(b, n->in[i + 2], "the zero point", shape);
    }
}

static void integer_matmul_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val x = centred_factor(b, n, 0);
    out[0] = fr_matmul(b, x, centred_factor(b, n, 1));
}

const fr_op fr_op_integer_matmul = {
    .name = "integer_matmul", .infer = integer_matmul_infer, .expand = integer_matmul_expand};

fr_val fr_integer_matmul(fr_builder *b, fr_val x, fr_val y, fr_val x_zero, fr_val y_zero) {
    return FR_APPLY(b, &fr_op_integer_matmul, NULL, x, y,
                    zero_or_default(b, x_zero, fr_dtype_of(x)),
                    zero_or_default(b, y_zero, fr_dtype_of(y)));
}

static void integer_conv_infer(fr_builder *b, fr_node *n) {
    if (!infer_product(b, n, &fr_op_conv)) return;
    fr_expect_rank(b, n->in[2], "the input's zero point", 0);
    fr_expect_broadcast(b, n->in[3], "the weights' zero point", FR_SHAPE(fr_extent(n->in[1], -1)));
}

static void integer_conv_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_conv_attrs *attrs = n->attrs;
    fr_val x = centred_factor(b, n, 0);
    out[0] = fr_conv(b, x, centred_factor(b, n, 1), *attrs);
}

#define WINDOW_FIELD(member, kind)                                                                 \
    {                                                                                              \
#member, FR_FIELD_##kind, offsetof(fr_conv_attrs, window) + offsetof(fr_window, member),   \
            NULL                                                                                   \
    }

const fr_op fr_op_integer_conv = {
    .name = "integer_conv",
    FR_ATTRS(fr_conv_attrs, WINDOW_FIELD(strides, INTS), WINDOW_FIELD(dilations, INTS),
             WINDOW_FIELD(before, SHAPE), WINDOW_FIELD(after, SHAPE),
             FR_FIELD(fr_conv_attrs, groups, INT)),
    .infer = integer_conv_infer,
    .expand = integer_conv_expand,
};

fr_val fr_integer_conv(fr_builder *b, fr_val x, fr_val w, fr_val x_zero, fr_val w_zero,
                       fr_conv_attrs attrs) {
    x_zero = zero_or_default(b, x_zero, fr_dtype_of(x));
    w_zero = zero_or_default(b, w_zero, fr_dtype_of(w));
    if (fr_shape_is_static(&w->type.shape))
        return FR_APPLY(b, &fr_op_integer_conv, &attrs, x, w, x_zero, w_zero);
    x = centred(b, x, x_zero);
    return fr_conv(b, x, centred(b, w, w_zero), attrs);
}

/* ---- extremes */

static void extremes_infer(fr_builder *b, fr_node *n) {
    if (fr_expect_operands(b, n, 1) && fr_expect_dtype(b, n->in[0], "the input", FR_F32))
        fr_add_result(b, n, (fr_type){FR_F32, FR_SHAPE(fr_int(b, 2))});
}

static void extremes_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val x = fr_merge_axes(b, n->in[0], 0, fr_rank(n->in[0])), nought = fr_scalar_like(b, x, 0);
    fr_val low = fr_min(b, fr_reduce(b, FR_MIN, x, FR_AXIS(0)), nought);
    fr_val high = fr_max(b, fr_reduce(b, FR_MAX, x, FR_AXIS(0)), nought);
    out[0] = fr_concat(b, 2, (fr_val[]){low, high}, 0);
}

const fr_op fr_op_extremes = {
    .name = "extremes", .infer = extremes_infer, .expand = extremes_expand};

/* ---- Composites. */

fr_quantized fr_quantize_dynamically(fr_builder *b, fr_val x) {
    fr_val ends = FR_APPLY(b, &fr_op_extremes, NULL, x);
    fr_val low = fr_pick(b, ends, 0, fr_int(b, 0)), high = fr_pick(b, ends, 0, fr_int(b, 1));
    fr_val step = fr_div(b, fr_sub(b, high, low), fr_scalar_like(b, x, 255));
    /* an all-zero input would give a scale of 0 */
    fr_val scale = fr_select_or(b, fr_lt(b, low, high), step, 1);
    fr_val offset = fr_unary(b, &fr_op_round, fr_unary(b, &fr_op_neg, fr_div(b, low, scale)));
    fr_val zero = fr_cast(b, offset, FR_U8);
    return (fr_quantized){fr_quantize(b, x, scale, zero, FR_U8, true), scale, zero};
}

static fr_val repeat_blocks(fr_builder *b, fr_val parameter, const fr_shape *shape, int axis,
                            int64_t block) {
    fr_shape blocks = *shape;
    blocks.at[axis] = fr_dim_ceil_divi(shape->at[axis], block);
    if (!fr_expect_shape(b, parameter, "a blocked scale or zero point", blocks))
        return b->placeholder;
    fr_val whole = fr_repeat_each(b, parameter, axis, fr_int(b, block));
    return fr_narrow(b, whole, axis, fr_int(b, 0), shape->at[axis]);
}

fr_val fr_spread_parameter(fr_builder *b, fr_val parameter, const fr_shape *shape, int axis,
                           int64_t block) {
    if (!parameter) return NULL;
    parameter = fr_unpack(b, parameter);
    fr_dim single = fr_dim_eqi(fr_elements(b, parameter), 1);
    if (axis < 0 || axis >= shape->rank || fr_dim_holds(single) == FR_YES) {
        fr_require(b, single, "the axis of the scales is out of range", (fr_shape){0});
        return fr_reshape(b, parameter, (fr_shape){0});
    }
    if (block > 0) return repeat_blocks(b, parameter, shape, axis, block);
    fr_expect_rank(b, parameter, "a scale or zero point for an axis", 1);
    return fr_along(b, parameter, axis, shape->rank);
}
