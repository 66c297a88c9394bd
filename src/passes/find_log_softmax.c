/* Recognises a log-softmax that is written as primitives. This may change rounding: the operator
 * keeps the log-probabilities near 0 that the primitives lose.
 *
 *   s = x - max x;   y = s - log (sum (exp s))       =>    y = softmax x, log
 *
 * A log-sigmoid is the case of two classes. Both of PyTorch's ONNX exporters write it out.
 */
#include "ops/activation.h"
#include "ops/elementwise.h"
#include "ops/layers.h"
#include "ops/reduce.h"
#include "passes/rewrite.h"

/* If `v` reduces one axis by `kind`, returns the operand and sets `*axis`; otherwise NULL. */
static fr_val match_reduction(fr_val v, fr_reduction kind, int *axis) {
    const fr_node *n = fr_producer(v, &fr_op_reduce);
    const fr_reduce_attrs *attrs = n ? n->attrs : NULL;
    if (!attrs || attrs->kind != kind || __builtin_popcount(attrs->axes) != 1) return NULL;
    *axis = __builtin_ctz(attrs->axes);
    return n->in[0];
}

/* s - log(sum(exp(s))) => log_softmax(x), where s = x - max(x) */
static fr_val log_softmax_from_difference(fr_builder *b, const fr_node *n) {
    const fr_node *shifted = fr_producer(n->in[0], &fr_op_sub);
    const fr_node *log = fr_producer(n->in[1], &fr_op_log);
    if (!shifted || !log) return NULL;
    int sum_axis = 0, max_axis = 0;
    const fr_node *exp = fr_producer(match_reduction(log->in[0], FR_SUM, &sum_axis), &fr_op_exp);
    fr_val x = match_reduction(shifted->in[1], FR_MAX, &max_axis);
    bool found = exp && exp->in[0] == n->in[0] && x == shifted->in[0] && sum_axis == max_axis;
    return found ? fr_softmax(b, x, sum_axis, true) : NULL;
}

/* log(sigmoid(x)) => -softplus(-x), which stays finite where the sigmoid underflows */
static fr_val log_sigmoid(fr_builder *b, const fr_node *n) {
    const fr_node *sigmoid = fr_producer(n->in[0], &fr_op_sigmoid);
    if (!sigmoid) return NULL;
    fr_val mirrored = fr_unary(b, &fr_op_neg, sigmoid->in[0]);
    return fr_unary(b, &fr_op_neg, fr_activate(b, mirrored, (fr_activation){FR_SOFTPLUS}));
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    static const fr_rule rules[] = {
        FR_RULE(&fr_op_sub, log_softmax_from_difference, FR_MAY_ROUND),
        FR_RULE(&fr_op_log, log_sigmoid, FR_MAY_ROUND),
        {0},
    };
    return fr_apply_rules(g, rules, context, err);
}

const fr_pass fr_pass_find_log_softmax = {"find_log_softmax", run};
