#include "passes/rewrite.h"

#include "ops/view.h"

/* Ends the work of rules that undo each other. A round visits a node after its operands, so a long
 * chain of rewrites takes one round; only a rewrite of a node that a rule made takes another. */
enum { MAX_ROUNDS = 32 };

typedef struct walk {
    fr_builder *b;
    fr_arena *scratch;
    fr_rewriter rewriter;
    const void *data;
    bool changed;
} walk;

/* Points an operand at the value that has replaced it. A tensor of sizes is simplified again, with
 * the facts learnt since it was made. */
static void rewire(walk *w, fr_val *use) {
    while (*use && (*use)->replacement) *use = (*use)->replacement;
    if (*use && (*use)->kind == FR_SIZES) *use = fr_from_sizes(w->b, (*use)->type, (*use)->sizes);
}

/* The replacement's shape may equal the old one in a way that the algebra cannot prove. A reshape
 * then gives the users the type that they were built with. */
static void replace(walk *w, fr_val old, fr_val by) {
    if (fr_dtype_of(old) != fr_dtype_of(by))
        fr_build_fail(w->b, FR_E_INTERNAL, "rewriting %s changed its type", old->node->op->name);
    if (!fr_type_equal(&old->type, &by->type)) by = fr_reshape(w->b, by, old->type.shape);
    fr_replace(old, by);
    w->changed = true;
}

static void rewrite_block(walk *w, fr_block *block);

static void rewrite_node(walk *w, fr_node *n) {
    fr_builder *b = w->b;
    for (int i = 0; i < n->n_in; i++) rewire(w, &n->in[i]);
    for (int k = 0; k < n->n_blocks; k++) {
        fr_enter_block(b, n->blocks[k]);
        rewrite_block(w, n->blocks[k]);
        fr_close_block(b);
    }
    b->origin = n->origin;
    fr_val *out = FR_NEW(w->scratch, fr_val, n->n_out + 1);
    w->rewriter(b, n, out, w->data);
    if (fr_failed(b)) return;
    if (!out[0]) fr_reinsert(b, n);
    for (int i = 0; out[0] && i < n->n_out; i++) replace(w, n->out[i], out[i]);
}

static void rewrite_block(walk *w, fr_block *block) {
    FR_EACH (parameter, block->parameters)
        for (int axis = 0; axis < fr_rank(*parameter); axis++)
            (*parameter)->type.shape.at[axis] = fr_dim_refresh(fr_extent(*parameter, axis));
    int count = block->nodes.count;
    fr_node **nodes = fr_copy(w->scratch, block->nodes.at, (size_t)count * sizeof(fr_node *));
    block->nodes.count = 0;
    for (int i = 0; i < count && !fr_failed(w->b); i++) rewrite_node(w, nodes[i]);
    FR_EACH (result, block->results) rewire(w, result);
}

static fr_status run_round(fr_graph *g, fr_rewriter rewriter, const void *data, bool *changed,
                           fr_error *err) {
    fr_arena *scratch = fr_arena_child(g->arena);
    walk w = {fr_builder_new(g, scratch, err), scratch, rewriter, data};
    fr_sweep(g);
    rewrite_block(&w, &g->body);
    fr_status status = w.b->status;
    if (status == FR_OK) fr_sweep(g);
    *changed = w.changed;
    fr_arena_release(scratch);
    return status;
}

fr_status fr_rewrite(fr_graph *g, fr_rewriter rewriter, const void *data, fr_error *err) {
    bool changed;
    return run_round(g, rewriter, data, &changed, err);
}

fr_status fr_rewrite_fully(fr_graph *g, fr_rewriter rewriter, const void *data,
                           const fr_pass_context *context, fr_error *err) {
    int first_of_round = 0;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        bool changed;
        first_of_round = context->log->rewrites.count;
        FR_TRY(run_round(g, rewriter, data, &changed, err));
        if (!changed) return FR_OK;
    }
    fr_log_no_fixed_point(context->log, MAX_ROUNDS, first_of_round);
    return FR_OK;
}

/* ---- Rules. Past the limit, none is even tried, since trying one may add nodes and checks. */

typedef struct rule_walk {
    fr_rewrite_log *log;
    const fr_rule *rules;
    fr_guided_rule guided;
} rule_walk;

static void try_rules(fr_builder *b, const fr_node *n, fr_val *out, const void *data) {
    const rule_walk *w = data;
    if (!fr_may_rewrite(w->log)) return;
    for (const fr_rule *rule = w->rules; rule->apply && !out[0]; rule++) {
        if (rule->op ? rule->op == n->op : n->op->flags & FR_ELEMENTWISE)
            out[0] = rule->apply(b, n);
        if (out[0]) fr_log_rewrite(w->log, rule->name, rule->exactness, n->origin);
    }
}

fr_status fr_apply_rules(fr_graph *g, const fr_rule *rules, const fr_pass_context *context,
                         fr_error *err) {
    return fr_rewrite_fully(g, try_rules, &(rule_walk){context->log, rules}, context, err);
}

static void try_guided_rule(fr_builder *b, const fr_node *n, fr_val *out, const void *data) {
    const rule_walk *w = data;
    if (n->n_out != 1 || !fr_may_rewrite(w->log)) return;
    out[0] = w->guided.apply(b, n, w->guided.guide);
    if (out[0]) fr_log_rewrite(w->log, w->guided.name, w->guided.exactness, n->origin);
}

fr_status fr_apply_guided_rule(fr_graph *g, fr_guided_rule rule, const fr_pass_context *context,
                               fr_error *err) {
    return fr_rewrite(g, try_guided_rule, &(rule_walk){context->log, .guided = rule}, err);
}

fr_node *fr_rebuild(fr_builder *b, const fr_node *n, const fr_val *in) {
    return fr_add_node(b, fr_node_new(b, n->op, n->attrs, n->n_in, in));
}

fr_val fr_rebuild_on(fr_builder *b, const fr_node *n, fr_val first) {
    fr_val *in = fr_copy(b->arena, n->in, (size_t)n->n_in * sizeof(fr_val));
    in[0] = first;
    return fr_result(b, fr_rebuild(b, n, in), 0);
}
