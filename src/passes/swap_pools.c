/* A 1x1 convolution mixes channels and an average pool mixes pixels, so either may come first. This
 * pass gives the convolution the fewer pixels, or the pool the fewer channels.
 *
 *   c = conv x, w                        p = pool x strides=[2, 2]
 *   y = pool c strides=[2, 2]     =>     y = conv p, w
 */
#include "ops/compose.h"
#include "ops/window.h"
#include "passes/rewrite.h"

static const fr_node *sole_pointwise(fr_val v) {
    const fr_node *conv = fr_sole_producer(v, &fr_op_conv);
    return conv && fr_is_pointwise(conv) ? conv : NULL;
}

static double product_of(const fr_ints *factors) {
    double product = 1;
    for (int i = 0; i < factors->count; i++) product *= (double)factors->at[i];
    return product;
}

/* The pixels that a pool steps over, if it adds floats; otherwise 0. */
static double step_of_sum(const fr_node *pool) {
    const fr_pool_attrs *attrs = pool->attrs;
    if (attrs->kind != FR_SUM || fr_dtype_of(pool->out[0]) != FR_F32) return 0;
    return product_of(&attrs->window.strides);
}

/* Whether `c`, which is broadcast against an image, is the same for all its pixels. */
static bool is_per_channel(fr_val c) {
    for (int axis = 0; axis < fr_rank(c) - 1; axis++)
        if (!fr_dim_is(fr_extent(c, axis), 1)) return false;
    return true;
}

/* pool(x w + c) => pool(x) w + c * taps, with or without c, as between a DenseNet's blocks */
static fr_val pool_first(fr_builder *b, const fr_node *n) {
    const fr_pool_attrs *attrs = n->attrs;
    const fr_node *sum = fr_sole_producer(n->in[0], &fr_op_add);
    const fr_node *conv = sole_pointwise(sum ? sum->in[0] : n->in[0]);
    if (!conv || step_of_sum(n) < 2 ||
        (sum && (!is_per_channel(sum->in[1]) || fr_window_is_padded(&attrs->window) ||
                 !fr_type_equal(&sum->in[0]->type, &sum->out[0]->type))))
        return NULL;
    fr_val pooled = fr_rebuild_on(b, n, conv->in[0]);
    b->origin = conv->origin;
    fr_val y = fr_rebuild_on(b, conv, pooled);
    return sum ? fr_add(b, y, fr_mul_scalar(b, sum->in[1], product_of(&attrs->taps))) : y;
}

/* (pool(x) / c) w => pool(x w) / c, and likewise for *, if c counts a window's pixels and w has far
 * fewer outputs than inputs, as in an Inception block */
static fr_val pool_last(fr_builder *b, const fr_node *n) {
    const fr_node *mean = fr_sole_producer(n->in[0], &fr_op_div);
    if (!mean) mean = fr_sole_producer(n->in[0], &fr_op_mul);
    const fr_node *pool = mean ? fr_sole_producer(mean->in[0], &fr_op_pool) : NULL;
    if (!pool || !fr_is_pointwise(n) || step_of_sum(pool) != 1) return NULL;
    fr_val x = pool->in[0], counts = mean->in[1], w = n->in[1];
    bool keeps_size = fr_type_equal(&x->type, &pool->out[0]->type) &&
                      fr_type_equal(&x->type, &mean->out[0]->type);
    bool is_per_pixel = fr_rank(counts) == 0 || fr_dim_is(fr_extent(counts, -1), 1);
    bool narrows = 2 * fr_dim_value(fr_extent(w, -1)) <= fr_dim_value(fr_extent(w, -2));
    if (!keeps_size || !is_per_pixel || !narrows) return NULL;
    fr_val y = fr_rebuild_on(b, n, x);
    b->origin = pool->origin;
    return fr_rebuild_on(b, mean, fr_rebuild_on(b, pool, y));
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    static const fr_rule rules[] = {
        FR_RULE(&fr_op_pool, pool_first, FR_MAY_ROUND),
        FR_RULE(&fr_op_conv, pool_last, FR_MAY_ROUND),
        {0},
    };
    return fr_apply_rules(g, rules, context, err);
}

const fr_pass fr_pass_swap_pools = {"swap_pools", run};
