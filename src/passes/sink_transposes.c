/* A kernel that works in planes is followed by a transpose to channels-last. This moves that past
 * the elementwise operators after it, so that they can be the kernel's epilogue, and the transpose
 * can cancel with the next.
 *
 *   t = transpose k perm=[0, 2, 3, 1]      =>      s = add k, bias'
 *   y = add t, bias                                y = transpose s perm=[0, 2, 3, 1]
 */
#include "ops/window.h"
#include "passes/planes.h"
#include "passes/rewrite.h"
#include "passes/transposes.h"
#include "strategy/kernel.h"

/* Whether `v` is the result of a kernel that streams, or could be that of its epilogue. */
static bool follows_kernel(fr_val v) {
    while (v->node && (v->node->op->flags & FR_ELEMENTWISE || v->node->op == &fr_op_reshape))
        v = v->node->in[0];
    const fr_node *kernel = fr_producer(v, &fr_op_kernel);
    return kernel && ((const fr_kernel_attrs *)kernel->attrs)->columns;
}

/* The kernel's planes, if `v` is those with their channels moved last; or else NULL. */
static fr_val planes_behind(fr_val v) {
    const fr_node *n = fr_producer(v, &fr_op_transpose);
    if (!n || !fr_puts_channels_first(fr_perm_inverse(fr_perm_of(n)))) return NULL;
    return follows_kernel(n->in[0]) ? n->in[0] : NULL;
}

/* f(to_last(x), y) => to_last(f(x, to_first(y))) */
static fr_val sink_transpose(fr_builder *b, const fr_node *n) {
    int rank = fr_rank(n->out[0]);
    bool has_planes = false;
    for (int i = 0; i < n->n_in; i++) {
        if (fr_suits_any_order(n->in[i])) continue;
        if (!planes_behind(n->in[i]) || fr_rank(n->in[i]) != rank) return NULL;
        has_planes = true;
    }
    if (!has_planes) return NULL;
    fr_val *in = FR_NEW(b->arena, fr_val, n->n_in);
    for (int i = 0; i < n->n_in; i++) {
        fr_val v = n->in[i];
        in[i] = fr_rank(v) == 0         ? v
                : fr_suits_any_order(v) ? fr_channels_first(b, fr_with_rank(b, v, rank))
                                        : planes_behind(v);
    }
    return fr_channels_last(b, fr_result(b, fr_rebuild(b, n, in), 0));
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    static const fr_rule rules[] = {FR_RULE(NULL, sink_transpose, FR_EXACT), {0}};
    return fr_apply_rules(g, rules, context, err);
}

const fr_pass fr_pass_sink_transposes = {"sink_transposes", run};
