/*                                       w = cast x to=f32
 *   s = mul x, x : f16          =>      s = mul w, w
 *   y = sqrt s                          r = sqrt s
 *                                       y = cast r to=f16
 *
 * Each node on 16-bit floats is rebuilt in float32, and its result is cast back. The next node
 * looks through that cast, so it survives only where the 16 bits are needed: in an output, at the
 * border of a branch or loop, and before a bitcast or a quantize. A conversion that the model wrote
 * is a `round_to_half`, which no node looks through, and which becomes a cast at the end. */
#include "passes/carry_halves.h"

#include "ops/compose.h"
#include "passes/rewrite.h"

static bool is_half(fr_val v) { return v && fr_is_half(fr_dtype_of(v)); }

/* The float32 value that a 16-bit one stands for; NULL if `v` is anything else, or is stored in 16
 * bits. */
static fr_val carried(fr_val v) {
    const fr_node *cast = is_half(v) ? fr_producer(v, &fr_op_cast) : NULL;
    return cast && fr_dtype_of(cast->in[0]) == FR_F32 ? cast->in[0] : NULL;
}

static bool needs_its_operands_narrow(const fr_node *n) {
    return n->op->flags & FR_TYPED || n->bound.count > 0 || n->op == &fr_op_bitcast ||
           n->op == &fr_op_reinterpret || n->op == &fr_op_quantize || n->op == &fr_op_update_cache;
}

static bool only_moves(const fr_op *op) {
    return op->flags & FR_VIEW || op == &fr_op_concat || op == &fr_op_gather || op == &fr_op_pad ||
           op == &fr_op_select || op == &fr_op_cast;
}

/* Stored values are moved as they are, so that a lookup does not widen its whole table. */
static bool runs_in_float32(const fr_node *n) {
    if (needs_its_operands_narrow(n)) return false;
    for (int i = 0; i < n->n_in; i++)
        if (carried(n->in[i]) || (is_half(n->in[i]) && !only_moves(n->op))) return true;
    return false;
}

static void carry(fr_builder *b, const fr_node *n, fr_val *out, const void *unused) {
    if (!runs_in_float32(n)) return;
    fr_val *in = FR_NEW(b->arena, fr_val, n->n_in);
    for (int i = 0; i < n->n_in; i++)
        if (n->in[i]) in[i] = carried(n->in[i]) ? carried(n->in[i]) : fr_widen(b, n->in[i]);
    const fr_node *wide = fr_rebuild(b, n, in);
    for (int i = 0; i < n->n_out; i++)
        out[i] = fr_cast(b, fr_result(b, wide, i), fr_dtype_of(n->out[i]));
}

static void round_by_cast(fr_builder *b, const fr_node *n, fr_val *out, const void *unused) {
    if (n->op == &fr_op_round_to_half) out[0] = fr_cast(b, n->in[0], fr_dtype_of(n->out[0]));
}

/* ---- Decisions. One unit of rounding in the operand of a comparison or a floor changes the whole
 * result, so carrying more bits than the framework did is not just more exact. The elementwise work
 * that leads to a decision is therefore rounded after each node of the file. */

typedef enum need { NO_NEED, FEEDS_DECISION, MUST_ROUND } need;

static bool is_decision(const fr_node *n) {
    const fr_op *op = n->op;
    if (op == &fr_op_floor || op == &fr_op_ceil || op == &fr_op_round || op == &fr_op_rem)
        return true;
    return n->n_out == 1 && !fr_is_float(fr_dtype_of(n->out[0]));
}

/* `needs` is indexed by the values' ids. */
static void find_needs(const fr_block *block, need *needs) {
    for (int at = block->nodes.count - 1; at >= 0; at--) {
        const fr_node *n = block->nodes.at[at];
        for (int k = 0; k < n->n_blocks; k++) find_needs(n->blocks[k], needs);
        bool passes_on = n->op->flags & FR_ELEMENTWISE || only_moves(n->op);
        if (!is_decision(n) && !(passes_on && needs[n->out[0]->id])) continue;
        for (int i = 0; i < n->n_in; i++) {
            fr_val v = n->in[i];
            if (!v || !v->node || !fr_is_float(fr_dtype_of(v)) || needs[v->id] == MUST_ROUND)
                continue;
            needs[v->id] = is_half(v) && v->node->origin != n->origin ? MUST_ROUND : FEEDS_DECISION;
        }
    }
}

static void round_if_needed(fr_builder *b, const fr_node *n, fr_val *out, const void *needs) {
    if (n->n_out != 1 || needs_its_operands_narrow(n) ||
        ((const need *)needs)[n->out[0]->id] != MUST_ROUND)
        return;
    fr_val result = fr_result(b, fr_rebuild(b, n, n->in), 0);
    out[0] = fr_rounding_cast(b, fr_widen(b, result), fr_dtype_of(result));
}

static fr_status round_before_decisions(fr_graph *g, fr_error *err) {
    need *needs = FR_NEW(g->arena, need, g->value_count);
    find_needs(&g->body, needs);
    return fr_rewrite(g, round_if_needed, needs, err);
}

/* ---- The pass. */

static bool has_halves(const fr_block *block) {
    FR_EACH (node, block->nodes) {
        const fr_node *n = *node;
        for (int i = 0; i < n->n_in; i++)
            if (is_half(n->in[i])) return true;
        if (n->n_out > 0 && is_half(n->out[0])) return true;
        for (int k = 0; k < n->n_blocks; k++)
            if (has_halves(n->blocks[k])) return true;
    }
    return false;
}

fr_status fr_carry_halves(fr_graph *g, fr_error *err) {
    bool any = has_halves(&g->body);
    if (any && g->decides_on_halves) FR_TRY(round_before_decisions(g, err));
    if (any) FR_TRY(fr_rewrite(g, carry, NULL, err));
    g->carries_halves = false;
    return any ? fr_rewrite(g, round_by_cast, NULL, err) : FR_OK;
}
