/* Lowers the graph to what the code generator accepts: kernel nodes, control flow, and the
 * primitives that it makes loops of. A heavy operator goes to the target's cheapest strategy, or is
 * expanded if none applies. Arithmetic on 16-bit floats is first rewritten in float32.
 *
 *   y = matmul x, w         =>         y = kernel "matmul" x, (the panels of w)
 *
 * With a device, each node is placed first, and then lowered by the strategies of its location. */
#include "ops/compose.h"
#include "passes/conv_risks.h"
#include "passes/placement.h"
#include "passes/planes.h"
#include "passes/rewrite.h"
#include "strategy/choose.h"

typedef struct lower_pass {
    const fr_pass_context *context;
    fr_conv_survey convs;
    fr_plane_survey planes;
} lower_pass;

/* Whether the operator takes 16-bit floats as they are, because it does no arithmetic on them. */
static bool takes_halves(const fr_op *op) {
    static const fr_op *const others[] = {
        &fr_op_reinterpret, &fr_op_concat, &fr_op_gather, &fr_op_pad, &fr_op_select, &fr_op_cast,
        &fr_op_bitcast, &fr_op_update_cache,
        /* The standard says where these two round, and their expansions keep to that. */
        &fr_op_quantize, &fr_op_dequantize};
    for (int i = 0; i < FR_COUNT(others); i++)
        if (op == others[i]) return true;
    return op->flags & (FR_VIEW | FR_TYPED);
}

static void compute_in_float32(fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val *in = FR_NEW(b->arena, fr_val, n->n_in);
    for (int i = 0; i < n->n_in; i++) in[i] = n->in[i] ? fr_widen(b, n->in[i]) : NULL;
    const fr_node *wide = fr_rebuild(b, n, in);
    for (int i = 0; i < n->n_out; i++)
        out[i] = fr_cast(b, fr_result(b, wide, i), fr_dtype_of(n->out[i]));
}

static void lower_where_placed(const lower_pass *p, fr_builder *b, const fr_node *n, fr_val *out) {
    if (n->n_in > 0 && n->in[0] && fr_is_half(fr_dtype_of(n->in[0])) && !takes_halves(n->op)) {
        compute_in_float32(b, n, out);
        return;
    }
    const fr_pass_context *context = p->context;
    fr_val result = n->out[0];
    bool on_device = result->on_device && fr_device_runs(context, n);
    fr_lowering l = {context->target, fr_precision_at(context->precision, n),
                     .device = on_device ? context->target->device : NULL,
                     .risks = fr_risks_of(&p->convs, b->arena, n),
                     .is_wanted_in_planes = fr_is_wanted_in_planes(&p->planes, n)};
    fr_lower_node(&l, &context->hooks, b, n, out);
}

static void place_on_device(const fr_block *block, int first) {
    for (int at = first; at < block->nodes.count; at++) {
        const fr_node *n = block->nodes.at[at];
        for (int i = 0; i < n->n_out; i++) n->out[i]->on_device = true;
        for (int k = 0; k < n->n_blocks; k++) place_on_device(n->blocks[k], 0);
    }
}

/* The nodes that replace `n` inherit its placement, and are lowered in a later round. */
static void lower_node(fr_builder *b, const fr_node *n, fr_val *out, const void *context) {
    if (n->n_out == 0 || n->out[0]->constant) return;
    int first = b->block->nodes.count;
    lower_where_placed(context, b, n, out);
    if (n->out[0]->on_device) place_on_device(b->block, first);
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    if (context->target->device) fr_choose_placement(g, context);
    lower_pass p = {context, fr_survey_convs(g), fr_survey_planes(g)};
    return fr_rewrite_fully(g, lower_node, &p, context, err);
}

const fr_pass fr_pass_lower = {"lower", run};
