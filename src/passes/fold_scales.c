/* Shortens the arithmetic between one 8-bit product and the next, which runs for every element of
 * the result. This may change rounding, and so change a quantised value by 1.
 *
 *   y = add (dequantize sums, u, 0), bias     =>    y = add (dequantize sums, u / s, 0), bias / s
 *   q = quantize y, s, z                            q = quantize y, 1, z
 */
#include "ops/compose.h"
#include "ops/quantized.h"
#include "passes/rewrite.h"

static bool is_min_or_max(const fr_node *n) { return n->op == &fr_op_min || n->op == &fr_op_max; }

/* Whether `v` can be divided by a positive number by dividing only constants within it. A
 * dequantize with other users qualifies, since it is cheap to compute twice. */
static bool is_scalable(fr_val v, int depth) {
    enum { MAX_DEPTH = 6 };
    const fr_node *n = v->node;
    if (v->constant) return true;
    if (!n || depth == MAX_DEPTH) return false;
    if (n->op == &fr_op_dequantize) return n->in[1]->constant;
    if (n->op == &fr_op_conv) return v->uses == 1 && n->in[1]->constant;
    if (v->uses > 1 || !(n->op == &fr_op_add || is_min_or_max(n))) return false;
    return is_scalable(n->in[0], depth + 1) && is_scalable(n->in[1], depth + 1);
}

static fr_val divided(fr_builder *b, fr_val v, fr_val scale) {
    const fr_node *n = v->node;
    if (v->constant) return fr_div(b, v, scale);
    if (n->op == &fr_op_dequantize)
        return fr_dequantize(b, n->in[0], fr_div(b, n->in[1], scale), n->in[2]);
    if (n->op == &fr_op_conv)
        return FR_APPLY(b, n->op, n->attrs, n->in[0], fr_div(b, n->in[1], scale));
    fr_val first = divided(b, n->in[0], scale);
    return fr_binary(b, n->op, first, divided(b, n->in[1], scale));
}

/* quantize(x, s, z) => quantize(x / s, 1, z), with the division done on x's constants */
static fr_val fold_division(fr_builder *b, const fr_node *n) {
    double scale;
    if (fr_dtype_of(n->in[0]) != FR_F32 || n->in[0]->constant ||
        !fr_is_scalar_literal(n->in[1], &scale) || scale == 1 || !(scale > 1e-12 && scale < 1e12) ||
        !is_scalable(n->in[0], 0))
        return NULL;
    fr_val x = divided(b, n->in[0], fr_scalar(b, FR_F32, scale));
    return fr_quantize(b, x, fr_scalar(b, FR_F32, 1), n->in[2], fr_dtype_of(n->out[0]), true);
}

/* dequantize(quantize(x, s, z), t, z) => clamp(round(x / s), lowest - z, highest - z) * t, if
 * nothing else uses the 8-bit value. A NaN, which has no quantised value, then stays a NaN. */
static fr_val requantize_in_floats(fr_builder *b, const fr_node *n) {
    const fr_node *inner = fr_sole_producer(n->in[0], &fr_op_quantize);
    double zero;
    if (!inner || n->out[0]->constant || inner->in[2] != n->in[2] ||
        !fr_is_scalar_literal(n->in[2], &zero) || fr_dtype_of(inner->in[0]) != FR_F32 ||
        fr_dtype_of(n->out[0]) != FR_F32)
        return NULL;
    double lowest = (fr_dtype_of(n->in[0]) == FR_I8 ? -128 : 0) - zero;
    fr_val steps = fr_unary(b, &fr_op_round, fr_div(b, inner->in[0], inner->in[1]));
    return fr_mul(b, fr_clamp_scalar(b, steps, lowest, lowest + 255), n->in[1]);
}

/* Two separate walks, since the second rule removes the dequantize that the first looks for. */
static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    static const fr_rule first[] = {FR_RULE(&fr_op_quantize, fold_division, FR_MAY_ROUND), {0}};
    static const fr_rule second[] = {FR_RULE(&fr_op_dequantize, requantize_in_floats, FR_MAY_ROUND),
                                     {0}};
    FR_TRY(fr_apply_rules(g, first, context, err));
    return fr_apply_rules(g, second, context, err);
}

const fr_pass fr_pass_fold_scales = {"fold_scales", run};
