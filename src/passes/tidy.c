/* Exact simplifications, which bring a graph to the form that the other passes match.
 *
 *   t = transpose x [0, 3, 1, 2]                r = reshape x [n, h*w, c]
 *   r = reshape t [n, c, h*w]           =>      y = mul r, 0.25
 *   u = transpose r [0, 2, 1]
 *   y = div u, 4
 */
#include <math.h>
#include <stdlib.h>

#include "ops/addressing.h"
#include "ops/elementwise.h"
#include "passes/rewrite.h"
#include "passes/transposes.h"

/* reshape(reshape(x)) => reshape(x) */
static fr_val merge_reshapes(fr_builder *b, const fr_node *n) {
    const fr_node *inner = fr_producer(n->in[0], &fr_op_reshape);
    return inner ? fr_reshape(b, inner->in[0], n->out[0]->type.shape) : NULL;
}

/* broadcast(broadcast(x)) => broadcast(x) */
static fr_val merge_broadcasts(fr_builder *b, const fr_node *n) {
    const fr_node *inner = fr_producer(n->in[0], &fr_op_broadcast);
    return inner ? fr_broadcast(b, inner->in[0], n->out[0]->type.shape) : NULL;
}

/* view(x) => reshape(x), for a transpose, broadcast or strided view that leaves every element where
 * it is */
static fr_val view_as_reshape(fr_builder *b, const fr_node *n) {
    fr_view view = fr_view_of(b->algebra, n);
    bool whole = fr_dim_is(view.offset, 0) &&
                 fr_dim_equal(fr_elements(b, n->in[0]), fr_elements(b, n->out[0])) == FR_YES;
    return whole && fr_view_is_dense(&view) ? fr_reshape(b, n->in[0], view.shape) : NULL;
}

/* f(broadcast(x), y) => broadcast(f(x, y)) */
static fr_val sink_broadcast(fr_builder *b, const fr_node *n) {
    fr_val in[3];
    bool found = false;
    for (int i = 0; i < n->n_in; i++) {
        const fr_node *inner = fr_producer(n->in[i], &fr_op_broadcast);
        in[i] = inner ? inner->in[0] : n->in[i];
        found |= inner != NULL;
    }
    /* wrap_index is excluded: if the broadcast is empty, no index is read, so a bad one must not
     * fail the run. */
    if (!found || n->op == &fr_op_wrap_index) return NULL;
    return fr_broadcast(b, fr_result(b, fr_rebuild(b, n, in), 0), n->out[0]->type.shape);
}

/* c op x => x op c, for a constant c */
static fr_val constant_second(fr_builder *b, const fr_node *n) {
    if (!n->in[0]->constant || n->in[1]->constant) return NULL;
    return fr_binary(b, n->op, n->in[1], n->in[0]);
}

static bool keeps_shape(const fr_node *n) {
    return fr_type_equal(&n->in[0]->type, &n->out[0]->type);
}

/* x * 1 => x */
static fr_val multiply_by_one(fr_builder *b, const fr_node *n) {
    double factor;
    return fr_is_scalar_literal(n->in[1], &factor) && factor == 1 && keeps_shape(n) ? n->in[0]
                                                                                    : NULL;
}

/* x + 0 => x, and likewise for -. Integers only, since among floats -0 + 0 is +0. */
static fr_val add_zero(fr_builder *b, const fr_node *n) {
    double term;
    bool zero = fr_is_scalar_literal(n->in[1], &term) && term == 0;
    return zero && fr_is_integer(fr_dtype_of(n->in[0])) && keeps_shape(n) ? n->in[0] : NULL;
}

/* x and true => x */
static fr_val and_true(fr_builder *b, const fr_node *n) {
    double truth;
    if (fr_dtype_of(n->in[0]) != FR_BOOL || !fr_is_scalar_literal(n->in[1], &truth) || truth == 0)
        return NULL;
    return fr_broadcast(b, n->in[0], n->out[0]->type.shape);
}

/* x / 2^k => x * 2^-k, for a k so small that even float16 holds both constants exactly */
static fr_val divide_by_power_of_two(fr_builder *b, const fr_node *n) {
    enum { MAX_EXPONENT = 14 };
    double divisor;
    int exponent;
    if (!fr_is_float(fr_dtype_of(n->in[0])) || !fr_is_scalar_literal(n->in[1], &divisor) ||
        !keeps_shape(n))
        return NULL;
    bool exact = fabs(frexp(divisor, &exponent)) == 0.5 && abs(exponent) < MAX_EXPONENT;
    return exact ? fr_mul_scalar(b, n->in[0], 1 / divisor) : NULL;
}

/* Whether `wide` represents every value of `narrow` exactly. */
static bool is_lossless_widening(fr_dtype wide, fr_dtype narrow) {
    if (narrow == FR_BOOL) return true;
    if (fr_dtype_bits(wide) <= fr_dtype_bits(narrow)) return false;
    if (fr_is_float(narrow)) return fr_is_float(wide);
    return fr_is_signed(wide) || (fr_is_unsigned(wide) && fr_is_unsigned(narrow));
}

/* cast(cast(x)) => cast(x), if the inner one loses nothing */
static fr_val merge_casts(fr_builder *b, const fr_node *n) {
    const fr_node *inner = fr_producer(n->in[0], &fr_op_cast);
    if (!inner || !is_lossless_widening(fr_dtype_of(n->in[0]), fr_dtype_of(inner->in[0])))
        return NULL;
    return fr_cast(b, inner->in[0], fr_dtype_of(n->out[0]));
}

static const fr_rule rules[] = {
    FR_RULE(&fr_op_reshape, merge_reshapes, FR_EXACT),
    FR_RULE(&fr_op_reshape, fr_sink_through_reshape, FR_EXACT),
    FR_RULE(&fr_op_transpose, fr_merge_transposes, FR_EXACT),
    FR_RULE(&fr_op_transpose, view_as_reshape, FR_EXACT),
    FR_RULE(&fr_op_slice, fr_sink_through_slice, FR_EXACT),
    FR_RULE(&fr_op_broadcast, merge_broadcasts, FR_EXACT),
    FR_RULE(&fr_op_broadcast, view_as_reshape, FR_EXACT),
    FR_RULE(&fr_op_broadcast, fr_sink_through_broadcast, FR_EXACT),
    FR_RULE(&fr_op_strided, view_as_reshape, FR_EXACT),
    FR_RULE(NULL, sink_broadcast, FR_EXACT),
    FR_RULE(&fr_op_add, constant_second, FR_EXACT),
    FR_RULE(&fr_op_mul, constant_second, FR_EXACT),
    FR_RULE(&fr_op_min, constant_second, FR_EXACT),
    FR_RULE(&fr_op_max, constant_second, FR_EXACT),
    FR_RULE(&fr_op_bit_and, constant_second, FR_EXACT),
    FR_RULE(&fr_op_bit_and, and_true, FR_EXACT),
    FR_RULE(&fr_op_add, add_zero, FR_EXACT),
    FR_RULE(&fr_op_sub, add_zero, FR_EXACT),
    FR_RULE(&fr_op_mul, multiply_by_one, FR_EXACT),
    FR_RULE(&fr_op_div, divide_by_power_of_two, FR_EXACT),
    FR_RULE(&fr_op_cast, merge_casts, FR_EXACT),
    {0},
};

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    return fr_apply_rules(g, rules, context, err);
}

const fr_pass fr_pass_tidy = {"tidy", run};
