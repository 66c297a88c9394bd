/* Recognises the 8-bit products that a file writes as float products of dequantised operands (the
 * QDQ form). Their sums become exact, so this may change rounding.
 *
 *   x = dequantize q, s, z                    sums = integer_matmul q, wq, z, wz
 *   w = dequantize wq, ws, wz        =>       y = dequantize sums, s * ws, 0
 *   y = matmul x, w
 */
#include "ops/compose.h"
#include "ops/quantized.h"
#include "passes/rewrite.h"
#include "passes/transposes.h"

static bool is_single(fr_val v) { return fr_static_elements(&v->type.shape) == 1; }

static bool has_single_parameters(const fr_node *n) {
    return is_single(n->in[1]) && is_single(n->in[2]);
}

static fr_val as_scalar(fr_builder *b, fr_val v) { return fr_reshape(b, v, (fr_shape){0}); }

/* If `v` is a view of a dequantize from 8 bits to float32, returns that node; otherwise NULL. A
 * per-channel scale or zero point can be followed only through transposes. */
static const fr_node *dequantize_behind(fr_val v) {
    bool only_transposed = true;
    for (; v->node && v->node->op->flags & FR_VIEW; v = v->node->in[0])
        only_transposed &= v->node->op == &fr_op_transpose;
    const fr_node *n = fr_producer(v, &fr_op_dequantize);
    if (!n || fr_dtype_of(v) != FR_F32 || fr_dtype_bits(fr_dtype_of(n->in[0])) != 8) return NULL;
    return only_transposed || has_single_parameters(n) ? n : NULL;
}

/* The quantised tensor, scale and zero point behind `v`, with v's views applied to them.
 * dequantize_behind(v) must not be NULL. A scale or zero point is a scalar or has v's rank. */
static fr_quantized operands_of(fr_builder *b, fr_val v) {
    const fr_node *n = v->node;
    fr_quantized x = {n->in[0]};
    if (n->op == &fr_op_dequantize) {
        x.scale =
            is_single(n->in[1]) ? as_scalar(b, n->in[1]) : fr_with_rank(b, n->in[1], fr_rank(v));
        x.zero =
            is_single(n->in[2]) ? as_scalar(b, n->in[2]) : fr_with_rank(b, n->in[2], fr_rank(v));
        return x;
    }
    x = operands_of(b, n->in[0]);
    return (fr_quantized){fr_rebuild_on(b, n, x.q),
                          fr_rank(x.scale) ? fr_rebuild_on(b, n, x.scale) : x.scale,
                          fr_rank(x.zero) ? fr_rebuild_on(b, n, x.zero) : x.zero};
}

/* Whether operand `parameter` of the dequantize behind `v`, its scale or zero point, varies along
 * v's last axis at most. */
static bool is_per_column(fr_val v, int parameter) {
    int axis = fr_rank(v) - 1;
    for (; v->node->op == &fr_op_transpose; v = v->node->in[0])
        axis = (int)fr_perm_of(v->node).at[axis];
    fr_val p = dequantize_behind(v)->in[parameter];
    axis -= fr_rank(v) - fr_rank(p);
    return is_single(p) ||
           (axis >= 0 && fr_dim_is(fr_extent(p, axis), fr_static_elements(&p->type.shape)));
}

/* Products of two activations stay in floats: they are small, and packing them would not pay. */
static bool is_quantized_product(const fr_node *n, int64_t terms) {
    enum { TERMS_WITHIN_INT32 = INT32_MAX / (255 * 255) };
    const fr_node *x = dequantize_behind(n->in[0]);
    return x && has_single_parameters(x) && n->in[1]->constant && !n->in[0]->constant &&
           dequantize_behind(n->in[1]) && is_per_column(n->in[1], 1) &&
           is_per_column(n->in[1], 2) && terms <= TERMS_WITHIN_INT32;
}

static fr_val as_row(fr_builder *b, fr_val v) {
    return fr_rank(v) ? fr_merge_axes(b, v, 0, fr_rank(v)) : v;
}

static fr_val dequantize_sums(fr_builder *b, fr_val sums, fr_quantized x, fr_quantized w) {
    return fr_dequantize(b, sums, fr_mul(b, x.scale, as_row(b, w.scale)), NULL);
}

/* matmul(dequantize(x), dequantize(w)) => dequantize(integer_matmul(x, w)) */
static fr_val quantize_matmul(fr_builder *b, const fr_node *n) {
    if (!is_quantized_product(n, fr_dim_range(fr_extent(n->in[1], -2)).high)) return NULL;
    fr_quantized x = operands_of(b, n->in[0]), w = operands_of(b, n->in[1]);
    return dequantize_sums(b, fr_integer_matmul(b, x.q, w.q, x.zero, as_row(b, w.zero)), x, w);
}

/* conv(dequantize(x), dequantize(w)) => dequantize(integer_conv(x, w)). Not for a depthwise
 * convolution: it sums over no input channels, so there are no bytes to pack into a word. */
static fr_val quantize_conv(fr_builder *b, const fr_node *n) {
    const fr_conv_attrs *attrs = n->attrs;
    fr_val filter = n->in[1];
    fr_dim terms = fr_shape_product(b->algebra, &filter->type.shape, 0, fr_rank(filter) - 1);
    if (!is_quantized_product(n, fr_dim_value(terms)) ||
        (attrs->groups > 1 && fr_dim_is(fr_extent(filter, -2), 1)))
        return NULL;
    fr_quantized x = operands_of(b, n->in[0]), w = operands_of(b, filter);
    return dequantize_sums(b, fr_integer_conv(b, x.q, w.q, x.zero, as_row(b, w.zero), *attrs), x,
                           w);
}

/* quantize(views(dequantize(q, s, z)), s, z) => views(q), for a scale that is far from overflow */
static fr_val cancel_requantization(fr_builder *b, const fr_node *n) {
    const fr_node *source = dequantize_behind(n->in[0]);
    double scale;
    if (!source || source->in[1] != n->in[1] || source->in[2] != n->in[2] ||
        !has_single_parameters(n) || !fr_is_scalar_literal(n->in[1], &scale))
        return NULL;
    return scale > 1e-30 && scale < 1e30 ? operands_of(b, n->in[0]).q : NULL;
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    static const fr_rule rules[] = {
        FR_RULE(&fr_op_quantize, cancel_requantization, FR_EXACT),
        FR_RULE(&fr_op_matmul, quantize_matmul, FR_MAY_ROUND),
        FR_RULE(&fr_op_conv, quantize_conv, FR_MAY_ROUND),
        {0},
    };
    return fr_apply_rules(g, rules, context, err);
}

const fr_pass fr_pass_find_quantized = {"find_quantized", run};
