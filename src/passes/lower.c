/* Leaves only what the code generator takes: kernels, control flow, and the primitives that it
 * makes loops of. A heavy operator goes to the target's cheapest strategy, or failing that to its
 * expansion; arithmetic on 16-bit floats is first put in terms of float32.
 *
 *   y = matmul x, w         =>         y = kernel "matmul" x, (the panels of w)
 *
 * With a device, each node is first given a side, and is lowered by that side's strategies.
 */
#include "base/integer.h"
#include "ops/compose.h"
#include "passes/placement.h"
#include "passes/rewrite.h"
#include "strategy/choose.h"

typedef struct lowering {
    const fr_target *target;
    int *after; /* by value id: the most convolutions on a path from it to an output */
    int value_count;
} lowering;

static bool only_moves(const fr_op *op) {
    static const fr_op *const others[] = {
        &fr_op_reinterpret, &fr_op_concat, &fr_op_gather, &fr_op_pad, &fr_op_select, &fr_op_cast,
        &fr_op_bitcast,
        /* These round at a stated step, which their expansions keep. */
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

static void lower_on_its_side(const lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    if (n->n_in > 0 && n->in[0] && fr_is_half(fr_dtype_of(n->in[0])) && !only_moves(n->op)) {
        compute_in_float32(b, n, out);
        return;
    }
    bool on_device = n->out[0]->on_device && fr_device_runs(l->target, n);
    fr_target target = on_device ? fr_device_view(l->target) : *l->target;
    target.layers_after = n->out[0]->id < l->value_count ? l->after[n->out[0]->id] : 0;
    fr_lower_node(&target, b, n, out);
}

static void send_to_device(const fr_block *block, int first) {
    for (int at = first; at < block->nodes.count; at++) {
        const fr_node *n = block->nodes.at[at];
        for (int i = 0; i < n->n_out; i++) n->out[i]->on_device = true;
        for (int k = 0; k < n->n_blocks; k++) send_to_device(n->blocks[k], 0);
    }
}

/* What a node turns into is lowered in a later round, and for the same side. */
static void lower_node(fr_builder *b, const fr_node *n, fr_val *out, const void *context) {
    if (n->n_out == 0 || n->out[0]->constant) return;
    int first = b->block->nodes.count;
    lower_on_its_side(context, b, n, out);
    if (n->out[0]->on_device) send_to_device(b->block, first);
}

static void note_use(int *after, fr_val v, int layers) {
    if (v && after[v->id] < layers) after[v->id] = layers;
}

/* Fills `after`, given how many convolutions follow the block. */
static void count_layers(const fr_block *block, int following, int *after) {
    FR_EACH (result, block->results) note_use(after, *result, following);
    for (int k = block->nodes.count - 1; k >= 0; k--) {
        const fr_node *n = block->nodes.at[k];
        int layers = 0;
        for (int i = 0; i < n->n_out; i++) layers = (int)fr_max_int(layers, after[n->out[i]->id]);
        for (int i = 0; i < n->n_blocks; i++) count_layers(n->blocks[i], layers, after);
        for (int i = 0; i < n->n_in; i++)
            note_use(after, n->in[i], layers + (n->op == &fr_op_conv));
    }
}

static fr_status run(fr_graph *g, const fr_target *target, fr_error *err) {
    if (target->device) fr_choose_placement(g, target);
    lowering l = {target, FR_NEW(g->arena, int, g->value_count), g->value_count};
    count_layers(&g->body, 0, l.after);
    return fr_rewrite_fully(g, lower_node, &l, err);
}

const fr_pass fr_pass_lower = {"lower", run};
