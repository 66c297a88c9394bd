/* Recognises attention that an exporter wrote as primitives. This may change rounding.
 *
 *   s = matmul (q * a), (transpose k * b)
 *   p = softmax (select keep, s * c + bias, lowest)    =>    y = attention q, k, v, bias'
 *   y = matmul p, v                                              scale=a*b*c
 *
 * TensorFlow multiplies the keys by the queries, and transposes before the softmax or after it. A
 * select that masks scores becomes a bias of its fill. That bias replaces the score and is not
 * added to it, so it still masks a NaN, and still beats a score that is lower. */
#include <math.h>

#include "ops/compose.h"
#include "ops/layers.h"
#include "passes/match.h"
#include "passes/rewrite.h"
#include "passes/transposes.h"

enum { MAX_STEPS = 8 };

/* The chain of nodes from the product of queries and keys to the softmax, last first. For each
 * node, `operand` says which of its operands holds the scores. */
typedef struct path {
    const fr_node *product, *step[MAX_STEPS];
    int operand[MAX_STEPS], count;
} path;

static bool keeps_matrices(fr_val from, fr_val to) {
    return fr_rank(from) >= 2 && fr_rank(to) >= 2 && fr_extent(from, -1) == fr_extent(to, -1) &&
           fr_extent(from, -2) == fr_extent(to, -2);
}

/* Whether `n` transposes the last two axes and no others. */
static bool transposes_matrices(const fr_node *n) {
    if (!n || n->op != &fr_op_transpose) return false;
    fr_ints perm = fr_perm_of(n);
    for (int axis = 0; axis < perm.count - 2; axis++)
        if (perm.at[axis] != axis) return false;
    return !fr_perm_is_identity(perm);
}

static fr_val transposed(fr_builder *b, fr_val x) {
    if (fr_rank(x) < 2) x = fr_with_rank(b, x, 2);
    return fr_failed(b) ? x : fr_move_axis(b, x, fr_rank(x) - 1, fr_rank(x) - 2);
}

/* The scalar by which a node of the path multiplies the scores; 1 if it does not scale them. */
static double factor_of(const fr_node *n) {
    double c;
    if ((n->op != &fr_op_mul && n->op != &fr_op_div) || !fr_is_scalar_literal(n->in[1], &c))
        return 1;
    return n->op == &fr_op_mul ? c : 1 / c;
}

static bool is_bias(const fr_node *n) { return n->op == &fr_op_add || n->op == &fr_op_select; }

/* Whether the fills of the path's selects can be told from its other biases. Beside a lone select
 * the only other bias is 0, so a mild fill will do, and `*hiding_bias` is set between the two.
 * Otherwise the fills must be so low that an added bias as low would swallow its score too. */
static bool all_selects_mask(const path *p, double *hiding_bias) {
    int biases = 0;
    for (int i = 0; i < p->count; i++) biases += is_bias(p->step[i]);
    double later_scale = 1, fill;
    for (int i = 0; i < p->count; later_scale *= factor_of(p->step[i++])) {
        if (p->step[i]->op != &fr_op_select) continue;
        if (!fr_is_scalar_literal(p->step[i]->in[3 - p->operand[i]], &fill)) return false;
        fill *= later_scale;
        if (fill <= FR_HIDING_BIAS * (biases > 1 ? 1 : 2)) continue;
        if (biases > 1 || !(fill <= -1)) return false;
        *hiding_bias = fill / 2;
    }
    return true;
}

/* Whether the attention operator can absorb `n`, when the scores are its operand `operand`. */
static bool can_absorb(const fr_node *n, int operand) {
    double c;
    if (transposes_matrices(n)) return true;
    if (n->op == &fr_op_reshape) return keeps_matrices(n->in[operand], n->out[0]);
    if (!fr_type_equal(&n->in[operand]->type, &n->out[0]->type)) return false;
    if (n->op == &fr_op_select) return operand > 0;
    if (n->op == &fr_op_mul || n->op == &fr_op_div)
        return operand == 0 && fr_is_scalar_literal(n->in[1], &c);
    return n->op == &fr_op_add;
}

/* Follows the scores back from `v`, which must have exactly `uses` uses, to a matmul, and records
 * the path. */
static bool trace(fr_val v, int uses, path *p) {
    const fr_node *n = v->uses == uses ? v->node : NULL;
    p->product = n ? fr_producer(v, &fr_op_matmul) : NULL;
    if (p->product || !n || p->count == MAX_STEPS) return p->product != NULL;
    int at = p->count++;
    for (int operand = 0; operand < n->n_in; operand++) {
        p->step[at] = n;
        p->operand[at] = operand;
        if (n->in[operand] && can_absorb(n, operand) && trace(n->in[operand], 1, p)) return true;
    }
    p->count = at;
    return false;
}

/* The shape of the scores where the biases are added, which fixes their batch axes; NULL if biases
 * are added at different shapes. */
static const fr_shape *biased_shape(const path *p, fr_val scores) {
    const fr_shape *shape = NULL;
    for (int i = 0; i < p->count; i++) {
        if (!is_bias(p->step[i])) continue;
        if (shape && !fr_shape_equal(shape, &p->step[i]->out[0]->type.shape)) return NULL;
        shape = &p->step[i]->out[0]->type.shape;
    }
    return shape ? shape : &(fr_rank(scores) == 4 ? scores : p->product->out[0])->type.shape;
}

/* Applies a masking select to the bias in place of the scores. A NULL bias is 0. */
static fr_val mask_bias(fr_builder *b, const fr_node *select, int operand, fr_val bias) {
    double fill = 0;
    fr_is_scalar_literal(select->in[3 - operand], &fill);
    fr_val in[3] = {select->in[0]};
    in[operand] = bias ? bias : fr_scalar_like(b, select->out[0], 0);
    in[3 - operand] = fr_scalar_like(b, select->out[0], fill);
    return fr_select(b, in[0], in[1], in[2]);
}

/* The bias that the path adds, which is its result for scores of 0; NULL if it adds none. The
 * path's scale goes into `attrs`. */
static fr_val bias_of(fr_builder *b, const path *p, fr_attention_attrs *attrs) {
    fr_val bias = NULL;
    for (int i = p->count - 1; i >= 0; i--) {
        const fr_node *n = p->step[i];
        if (n->op == &fr_op_add) {
            bias = bias ? fr_add(b, bias, n->in[1 - p->operand[i]]) : n->in[1 - p->operand[i]];
        } else if (n->op == &fr_op_select) {
            bias = mask_bias(b, n, p->operand[i], bias);
            attrs->bias_hides = true;
        } else if (n->op == &fr_op_transpose) {
            if (bias) bias = transposed(b, bias);
        } else if (n->op != &fr_op_reshape) {
            attrs->scale *= factor_of(n);
            if (bias) bias = fr_binary(b, n->op, bias, n->in[1]);
        }
    }
    return bias;
}

static fr_shape with_matrix_of(fr_shape batch, fr_val x) {
    batch.at[batch.rank - 2] = fr_extent(x, -2);
    batch.at[batch.rank - 1] = fr_extent(x, -1);
    return batch;
}

/* Gives an operand of `product` the batch axes of `scores`, and rank 4. */
static fr_val as_heads(fr_builder *b, fr_val x, const fr_node *product, const fr_shape *scores) {
    x = fr_broadcast(b, x, with_matrix_of(product->out[0]->type.shape, x));
    return fr_with_rank(b, fr_reshape(b, x, with_matrix_of(*scores, x)), 4);
}

/* Moves scalar factors from `x` into `*scale`, including those that come before the views that
 * split the heads. */
static fr_val strip_scales(fr_builder *b, fr_val x, double *scale) {
    x = fr_strip_scale(x, scale);
    if (!x->node || !(x->node->op->flags & FR_VIEW)) return x;
    fr_val inner = strip_scales(b, x->node->in[0], scale);
    return inner == x->node->in[0] ? x : fr_rebuild_on(b, x->node, inner);
}

/* If `v` is select(p is NaN, 0, p), returns p; otherwise NULL. PyTorch's exporters write this so
 * that a fully masked row gives zeros. */
static fr_val skip_nan_guard(fr_val v) {
    const fr_node *select = fr_sole_producer(v, &fr_op_select);
    const fr_node *differs = select ? fr_sole_producer(select->in[0], &fr_op_invert) : NULL;
    const fr_node *same = differs ? fr_sole_producer(differs->in[0], &fr_op_eq) : NULL;
    double zero;
    if (!same || !fr_is_scalar_literal(select->in[1], &zero) || zero != 0) return NULL;
    fr_val p = select->in[2];
    return same->in[0] == p && same->in[1] == p && p->uses == 3 ? p : NULL;
}

static fr_val negated(fr_val v) {
    const fr_node *invert = fr_sole_producer(v, &fr_op_invert);
    return invert ? invert->in[0] : NULL;
}

/* Core ATen's form of that guard: if `v` is select(no s in the row is above minus infinity, 0,
 * softmax(s)), returns the softmax; otherwise NULL. */
static fr_val skip_empty_row_guard(fr_val v) {
    const fr_node *select = fr_sole_producer(v, &fr_op_select);
    fr_val seen = select ? negated(select->in[0]) : NULL;
    const fr_node *any = seen ? fr_sole_producer(seen, &fr_op_reduce) : NULL;
    fr_val hidden = any ? negated(any->in[0]) : NULL;
    const fr_node *equal = hidden ? fr_sole_producer(hidden, &fr_op_eq) : NULL;
    const fr_node *softmax = equal ? fr_sole_producer(select->in[2], &fr_op_softmax) : NULL;
    if (!softmax || softmax->in[0] != equal->in[0]) return NULL;
    const fr_reduce_attrs *how = any->attrs;
    const fr_node *spread = fr_producer(select->in[1], &fr_op_broadcast);
    double lowest, zero;
    bool fits = how->kind == FR_MAX && how->axes == FR_AXIS(fr_rank(v) - 1) &&
                fr_is_scalar_literal(equal->in[1], &lowest) && lowest == -INFINITY &&
                fr_is_scalar_literal(spread ? spread->in[0] : select->in[1], &zero) && zero == 0;
    return fits && fr_type_equal(&v->type, &select->in[2]->type) ? select->in[2] : NULL;
}

/* The softmax that gives the attention weights, and what lies between it and their product with the
 * values: a transpose, or a guard for fully masked rows. */
typedef struct weights_path {
    const fr_node *softmax;
    bool transposed, guarded;
    int score_uses;
} weights_path;

static bool find_softmax(const fr_node *mix, weights_path *w) {
    fr_val weights = mix->in[0];
    w->transposed = transposes_matrices(fr_sole_producer(weights, &fr_op_transpose));
    if (w->transposed) weights = weights->node->in[0];
    if (fr_sole_producer(weights, &fr_op_reshape) && keeps_matrices(weights->node->in[0], weights))
        weights = weights->node->in[0];
    fr_val guarded = w->transposed ? NULL : skip_empty_row_guard(weights);
    w->score_uses = guarded ? 2 : 1;
    if (!guarded) guarded = skip_nan_guard(weights);
    w->guarded = guarded != NULL;
    w->softmax =
        guarded ? fr_producer(guarded, &fr_op_softmax) : fr_sole_producer(weights, &fr_op_softmax);
    const fr_softmax_attrs *how = w->softmax ? w->softmax->attrs : NULL;
    return how && !how->log && how->axis == fr_rank(weights) - (w->transposed ? 2 : 1) &&
           !fr_is_half(fr_dtype_of(weights));
}

/* matmul(softmax(path(matmul(q, k))), v) => attention(q, k, v, bias) */
static fr_val attention_from_matmuls(fr_builder *b, const fr_node *n) {
    weights_path w;
    path p = {0};
    double hiding_bias = 0;
    if (!find_softmax(n, &w) || !trace(w.softmax->in[0], w.score_uses, &p) ||
        !all_selects_mask(&p, &hiding_bias))
        return NULL;
    bool keys_first = w.transposed;
    for (int i = 0; i < p.count; i++) keys_first ^= p.step[i]->op == &fr_op_transpose;
    fr_val queries = p.product->in[keys_first], keys = p.product->in[!keys_first];
    const fr_shape *scores = biased_shape(&p, w.softmax->in[0]);
    fr_shape mixed = with_matrix_of(n->out[0]->type.shape, n->in[0]);
    if (!scores || scores->rank > 4 || !fr_shape_equal(&mixed, &n->in[0]->type.shape) ||
        keys->constant)
        return NULL;

    fr_attention_attrs attrs = {1, .zero_empty_rows = w.guarded, .hiding_bias = hiding_bias};
    fr_val q = as_heads(b, strip_scales(b, queries, &attrs.scale), p.product, scores);
    fr_val k = as_heads(b, strip_scales(b, keys, &attrs.scale), p.product, scores);
    fr_val v = as_heads(b, n->in[1], n, scores), bias = bias_of(b, &p, &attrs);
    if (bias) bias = fr_with_rank(b, w.transposed ? transposed(b, bias) : bias, 4);
    if (keys_first)
        q = transposed(b, q);
    else
        k = transposed(b, k);
    return fr_reshape(b, fr_attention(b, q, k, v, bias, attrs), n->out[0]->type.shape);
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    static const fr_rule rules[] = {
        FR_RULE(&fr_op_matmul, attention_from_matmuls, FR_MAY_ROUND),
        {0},
    };
    return fr_apply_rules(g, rules, context, err);
}

const fr_pass fr_pass_find_attention = {"find_attention", run};
