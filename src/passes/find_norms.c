/* Recognises RMS norm and layer norm that an exporter wrote as primitives. This may change
 * rounding.
 *
 *   y = x / sqrt (mean (x * x) + epsilon)       =>    y = layer_norm x, rms
 *   y = layer_norm (x - mean x), rms            =>    y = layer_norm x
 */
#include "ops/compose.h"
#include "ops/layers.h"
#include "passes/match.h"
#include "passes/rewrite.h"

/* The rows that are normalised: each consists of the axes of x from `first` on. A statistic, such
 * as the mean, has one element for each row. */
typedef struct rows {
    fr_val x;
    int first;
} rows;

/* Looks through a reshape: exporters often drop a statistic's axes of size 1 and add them again. */
static fr_val skip_reshape(fr_val v) { return fr_producer(v, &fr_op_reshape) ? v->node->in[0] : v; }

/* Whether broadcasting the statistic against x gives each row its own element. */
static bool broadcasts_by_row(fr_val statistic, rows r) {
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

/* Whether `v` is sum(x) / count over the last axes of some x, and those rows. */
static bool match_mean(fr_builder *b, fr_val v, rows *r) {
    double factor = 1;
    const fr_node *sum =
        fr_producer(skip_reshape(fr_strip_scale(skip_reshape(v), &factor)), &fr_op_reduce);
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

/* Whether `v` is sqrt(mean(x * x) + epsilon). */
static bool match_deviation(fr_builder *b, fr_val v, rows *r, double *epsilon) {
    const fr_node *root = fr_producer(skip_reshape(v), &fr_op_sqrt);
    fr_val variance = root ? fr_match_shift(root->in[0], epsilon) : NULL;
    const fr_node *square =
        variance && match_mean(b, variance, r) ? fr_producer(r->x, &fr_op_mul) : NULL;
    if (!square || square->in[0] != square->in[1]) return false;
    r->x = square->in[0];
    return true;
}

/* If r.x is x - mean(x) over the same rows, returns x; otherwise NULL. */
static fr_val match_centred(fr_builder *b, rows r) {
    const fr_node *difference = fr_producer(r.x, &fr_op_sub);
    rows mean;
    bool found = difference && match_mean(b, difference->in[1], &mean) &&
                 mean.x == difference->in[0] && mean.first == r.first &&
                 broadcasts_by_row(difference->in[1], mean);
    return found ? mean.x : NULL;
}

static fr_val normalise(fr_builder *b, rows r, double epsilon) {
    fr_val uncentred = match_centred(b, r), x = uncentred ? uncentred : r.x;
    fr_val y = fr_layer_norm(b, fr_merge_axes(b, x, r.first, fr_rank(x)), epsilon, !uncentred);
    return fr_reshape(b, y, x->type.shape);
}

/* x / deviation(x) => layer_norm(x) */
static fr_val norm_from_quotient(fr_builder *b, const fr_node *n) {
    rows r;
    double epsilon;
    bool found = match_deviation(b, n->in[1], &r, &epsilon) && r.x == n->in[0] &&
                 broadcasts_by_row(n->in[1], r);
    return found ? normalise(b, r, epsilon) : NULL;
}

/* Whether `v` is 1 / deviation. */
static bool match_inverse(fr_builder *b, fr_val v, rows *r, double *epsilon) {
    const fr_node *inverse = fr_producer(skip_reshape(v), &fr_op_div);
    double one;
    return inverse && fr_is_scalar_literal(inverse->in[0], &one) && one == 1 &&
           match_deviation(b, inverse->in[1], r, epsilon) && broadcasts_by_row(v, *r);
}

/* x * (1 / deviation(x)) => layer_norm(x) */
static fr_val norm_from_product(fr_builder *b, const fr_node *n) {
    rows r;
    double epsilon;
    for (int operand = 0; operand < 2; operand++)
        if (match_inverse(b, n->in[operand], &r, &epsilon) && r.x == n->in[1 - operand])
            return normalise(b, r, epsilon);
    return NULL;
}

/* If `v` is a product with `factor`, returns its other operand; otherwise NULL. */
static fr_val cofactor(fr_val v, fr_val factor) {
    const fr_node *n = fr_producer(v, &fr_op_mul);
    if (n && n->in[0] == factor) return n->in[1];
    return n && n->in[1] == factor ? n->in[0] : NULL;
}

/* If `v` is beta - m * s, or -m * s + beta as an imported batch norm has it, returns m; otherwise
 * NULL. */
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

/* TensorFlow's form: x * s + (beta - mean(x) * s) => layer_norm(x) * gamma + beta, where s = gamma
 * * (1 / deviation) */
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
