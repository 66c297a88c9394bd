/* Finds RMS norm and layer norm written out. This may change rounding.
 *
 *   y = x / sqrt (mean (x * x) + epsilon)       =>    y = layer_norm x, rms
 *   y = layer_norm (x - mean x), rms            =>    y = layer_norm x
 */
#include "ops/compose.h"
#include "ops/layers.h"
#include "passes/match.h"
#include "passes/rewrite.h"

/* A row of x is its axes from `first` on. A statistic has one element for each row. */
typedef struct rows {
    fr_val x;
    int first;
} rows;

/* Statistics often lose their axes of size 1 and get them back. */
static fr_val unshaped(fr_val v) { return fr_producer(v, &fr_op_reshape) ? v->node->in[0] : v; }

static bool lines_up(fr_val statistic, rows r) {
    for (int back = 1; back <= fr_rank(r.x); back++) {
        fr_dim size = back <= fr_rank(statistic) ? fr_extent(statistic, -back) : NULL;
        bool is_one = !size || fr_dim_is(size, 1);
        if (fr_rank(r.x) - back >= r.first ? !is_one
            : is_one                       ? !fr_dim_is(fr_extent(r.x, -back), 1)
                                           : size != fr_extent(r.x, -back))
            return false;
    }
    return fr_rank(statistic) <= fr_rank(r.x);
}

static bool match_mean(fr_builder *b, fr_val v, rows *r) {
    double factor = 1;
    const fr_node *sum = fr_producer(unshaped(fr_strip_scale(unshaped(v), &factor)), &fr_op_reduce);
    const fr_reduce_attrs *attrs = sum ? sum->attrs : NULL;
    if (!attrs || attrs->kind != FR_SUM || !fr_is_float(fr_dtype_of(v)) || fr_dtype_of(v) == FR_F64)
        return false;
    *r = (rows){sum->in[0], fr_rank(sum->in[0])};
    while (r->first > 0 && fr_dim_is(fr_extent(sum->out[0], r->first - 1), 1)) r->first--;
    for (int axis = 0; axis < r->first; axis++)
        if (attrs->axes & FR_AXIS(axis) && !fr_dim_is(fr_extent(r->x, axis), 1)) return false;
    fr_dim count = fr_shape_product(b->algebra, &r->x->type.shape, r->first, fr_rank(r->x));
    return fr_dim_is_const(count) && fr_is_about(factor * (double)fr_dim_value(count), 1);
}

/* sqrt(mean(x * x) + epsilon) */
static bool match_deviation(fr_builder *b, fr_val v, rows *r, double *epsilon) {
    const fr_node *root = fr_producer(unshaped(v), &fr_op_sqrt);
    fr_val variance = root ? fr_match_shift(root->in[0], epsilon) : NULL;
    const fr_node *square =
        variance && match_mean(b, variance, r) ? fr_producer(r->x, &fr_op_mul) : NULL;
    if (!square || square->in[0] != square->in[1]) return false;
    r->x = square->in[0];
    return true;
}

/* x - mean(x), for rows like `r`: the x, or NULL. */
static fr_val match_centred(fr_builder *b, rows r) {
    const fr_node *difference = fr_producer(r.x, &fr_op_sub);
    rows mean;
    bool found = difference && match_mean(b, difference->in[1], &mean) &&
                 mean.x == difference->in[0] && mean.first == r.first &&
                 lines_up(difference->in[1], mean);
    return found ? mean.x : NULL;
}

static fr_val normalise(fr_builder *b, rows r, double epsilon) {
    fr_val uncentred = match_centred(b, r), x = uncentred ? uncentred : r.x;
    fr_val y = fr_layer_norm(b, fr_merge_axes(b, x, r.first, fr_rank(x)), epsilon, !uncentred);
    return fr_reshape(b, y, x->type.shape);
}

/* x / deviation */
static fr_val norm_from_quotient(fr_builder *b, const fr_node *n) {
    rows r;
    double epsilon;
    bool found =
        match_deviation(b, n->in[1], &r, &epsilon) && r.x == n->in[0] && lines_up(n->in[1], r);
    return found ? normalise(b, r, epsilon) : NULL;
}

/* 1 / deviation */
static bool match_inverse(fr_builder *b, fr_val v, rows *r, double *epsilon) {
    const fr_node *inverse = fr_producer(unshaped(v), &fr_op_div);
    double one;
    return inverse && fr_is_scalar_literal(inverse->in[0], &one) && one == 1 &&
           match_deviation(b, inverse->in[1], r, epsilon) && lines_up(v, *r);
}

/* x * (1 / deviation) */
static fr_val norm_from_product(fr_builder *b, const fr_node *n) {
    rows r;
    double epsilon;
    for (int side = 0; side < 2; side++)
        if (match_inverse(b, n->in[side], &r, &epsilon) && r.x == n->in[1 - side])
            return normalise(b, r, epsilon);
    return NULL;
}

/* The other operand of a multiplication by `factor`, or NULL. */
static fr_val cofactor(fr_val v, fr_val factor) {
    const fr_node *n = fr_producer(v, &fr_op_mul);
    if (n && n->in[0] == factor) return n->in[1];
    return n && n->in[1] == factor ? n->in[0] : NULL;
}

/* The m of beta - m * s, or of -m * s + beta, which is how batch norm arrives; or NULL. */
static fr_val match_offset(fr_val v, fr_val s, fr_val *beta) {
    const fr_node *difference = fr_producer(v, &fr_op_sub), *sum = fr_producer(v, &fr_op_add);
    if (difference) {
        *beta = difference->in[0];
        return cofactor(difference->in[1], s);
    }
    const fr_node *negated = sum ? fr_producer(cofactor(sum->in[0], s), &fr_op_neg) : NULL;
    if (!negated) return NULL;
    *beta = sum->in[1];
    return negated->in[0];
}

/* TensorFlow's forms: x * s + (beta - mean(x) * s), where s = gamma * (1 / deviation) */
static fr_val norm_from_moments(fr_builder *b, const fr_node *n) {
    const fr_node *scaled = fr_producer(n->in[0], &fr_op_mul);
    if (!scaled) return NULL;
    fr_val x = scaled->in[0], s = scaled->in[1], beta = NULL;
    fr_val mean = match_offset(n->in[1], s, &beta);
    const fr_node *gamma = fr_producer(s, &fr_op_mul);
    rows r;
    double epsilon;
    if (!mean || !match_inverse(b, gamma ? gamma->in[0] : s, &r, &epsilon) ||
        match_centred(b, r) != x || r.x->node->in[1] != mean)
        return NULL;
    return fr_scale_shift(b, normalise(b, r, epsilon), gamma ? gamma->in[1] : NULL, beta);
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    static const fr_rule rules[] = {
        FR_RULE(&fr_op_div, norm_from_quotient, FR_MAY_ROUND),
        FR_RULE(&fr_op_mul, norm_from_product, FR_MAY_ROUND),
        FR_RULE(&fr_op_add, norm_from_moments, FR_MAY_ROUND),
        {0},
    };
    return fr_apply_rules(g, rules, context, err);
}

const fr_pass fr_pass_find_norms = {"find_norms", run};
