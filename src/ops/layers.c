#include "ops/layers.h"

#include <math.h>

#include "ops/compose.h"
#include "ops/expect.h"

static void infer_same_float(fr_builder *b, fr_node *n, int min_rank) {
    if (fr_expect_operands(b, n, 1) && fr_expect_float(b, n->in[0], "the input") &&
        fr_expect_rank_within(b, n->in[0], "the input", min_rank, FR_MAX_RANK))
        fr_add_result(b, n, n->in[0]->type);
}

/* ---- softmax */

static void softmax_infer(fr_builder *b, fr_node *n) {
    const fr_softmax_attrs *attrs = n->attrs;
    if (fr_expect(b, attrs->axis >= 0 && attrs->axis < FR_MAX_RANK, "the axis is out of range"))
        infer_same_float(b, n, attrs->axis + 1);
}

/* log(sum(powers)), where the greatest power is 1. Adding that 1 would round away the others when
 * they are small, and a likely class would get a log-probability of 0. So it is left to log1p. */
static fr_val log_of_sum(fr_builder *b, fr_val shifted, fr_val powers, fr_axes axes) {
    fr_val greatest = fr_eq(b, shifted, fr_scalar_like(b, shifted, 0));
    fr_val ties = fr_reduce(b, FR_SUM, fr_cast(b, greatest, fr_dtype_of(powers)), axes);
    fr_val rest = fr_reduce(b, FR_SUM, fr_select_or(b, fr_not(b, greatest), powers, 0), axes);
    return fr_unary(b, &fr_op_log1p, fr_add(b, rest, fr_add_scalar(b, ties, -1)));
}

static void softmax_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_softmax_attrs *attrs = n->attrs;
    fr_val x = fr_widen(b, n->in[0]);
    fr_axes axes = FR_AXIS(attrs->axis);
    fr_val shifted = fr_sub(b, x, fr_reduce(b, FR_MAX, x, axes));
    fr_val powers = fr_unary(b, &fr_op_exp, shifted);
    fr_val y = attrs->log ? fr_sub(b, shifted, log_of_sum(b, shifted, powers, axes))
                          : fr_div(b, powers, fr_reduce(b, FR_SUM, powers, axes));
    out[0] = fr_cast(b, y, fr_dtype_of(n->in[0]));
}

const fr_op fr_op_softmax = {
    .name = "softmax",
    FR_ATTRS(fr_softmax_attrs, FR_FIELD(fr_softmax_attrs, axis, INT),
             FR_FIELD(fr_softmax_attrs, log, BOOL)),
    .infer = softmax_infer,
    .expand = softmax_expand,
};

fr_val fr_softmax(fr_builder *b, fr_val x, int axis, bool log) {
    fr_softmax_attrs attrs = {axis, log};
    return FR_APPLY(b, &fr_op_softmax, &attrs, x);
}

/* ---- layer_norm */

static void layer_norm_infer(fr_builder *b, fr_node *n) { infer_same_float(b, n, 1); }

/* The variance is computed from the centred values, because E[x²] - E[x]² cancels when the mean is
 * large. */
static void layer_norm_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_layer_norm_attrs *attrs = n->attrs;
    fr_axes last = FR_AXIS(fr_rank(n->in[0]) - 1);
    fr_val x = fr_widen(b, n->in[0]);
    if (!attrs->rms) x = fr_sub(b, x, fr_mean(b, x, last));
    fr_val variance = fr_mean(b, fr_mul(b, x, x), last);
    fr_val deviation = fr_unary(b, &fr_op_sqrt, fr_add_scalar(b, variance, attrs->epsilon));
    fr_val inverse = fr_div(b, fr_scalar_like(b, x, 1), deviation);
    out[0] = fr_cast(b, fr_mul(b, x, inverse), fr_dtype_of(n->in[0]));
}

const fr_op fr_op_layer_norm = {
    .name = "layer_norm",
    FR_ATTRS(fr_layer_norm_attrs, FR_FIELD(fr_layer_norm_attrs, epsilon, FLOAT),
             FR_FIELD(fr_layer_norm_attrs, rms, BOOL)),
    .infer = layer_norm_infer,
    .expand = layer_norm_expand,
};

fr_val fr_layer_norm(fr_builder *b, fr_val x, double epsilon, bool rms) {
    fr_layer_norm_attrs attrs = {epsilon, rms};
    return FR_APPLY(b, &fr_op_layer_norm, &attrs, x);
}

/* ---- gelu */

static void gelu_infer(fr_builder *b, fr_node *n) { infer_same_float(b, n, 0); }

/* GELU is x (1 + erf(x / sqrt 2)) / 2, or x (1 + tanh(u)) / 2 with u = sqrt(2 / pi) (x + 0.044715
 * x³). The second is computed as x sigmoid(2 u), which avoids cancellation where x is negative. */
static void gelu_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_gelu_attrs *attrs = n->attrs;
    fr_val x = fr_widen(b, n->in[0]), gate;
    if (attrs->tanh_form) {
        double slope = 2 * sqrt(2 / M_PI);
        fr_val factor = fr_mul_scalar(b, fr_mul(b, x, x), slope * 0.044715);
        gate = fr_unary(b, &fr_op_sigmoid, fr_mul(b, x, fr_add_scalar(b, factor, slope)));
    } else {
        fr_val error = fr_unary(b, &fr_op_erf, fr_mul_scalar(b, x, M_SQRT1_2));
        gate = fr_add_scalar(b, fr_mul_scalar(b, error, 0.5), 0.5);
    }
    out[0] = fr_cast(b, fr_mul(b, x, gate), fr_dtype_of(n->in[0]));
}

const fr_op fr_op_gelu = {
    .name = "gelu",
    .flags = FR_ELEMENTWISE,
    FR_ATTRS(fr_gelu_attrs, FR_FIELD(fr_gelu_attrs, tanh_form, BOOL)),
    .infer = gelu_infer,
    .expand = gelu_expand,
};

fr_val fr_gelu(fr_builder *b, fr_val x, bool tanh_form) {
    fr_gelu_attrs attrs = {tanh_form};
    return FR_APPLY(b, &fr_op_gelu, &attrs, x);
}
