#include "passes/rewrite.h"

#include "ops/view.h"

/* A bound on rules that undo each other. Real graphs settle in a handful. */
enum { MAX_ROUNDS = 32 };

typedef struct walk {
    fr_builder *b;
    fr_arena *scratch;
    fr_rewriter rewriter;
    const void *context;
    bool changed;
} walk;

static void rewire(walk *w, fr_val *use) {
    while (*use && (*use)->replacement) *use = (*use)->replacement;
    if (*use && (*use)->kind == FR_SIZES) *use = fr_from_sizes(w->b, (*use)->type, (*use)->sizes);
}

/* Equal sizes can be written in ways that the algebra cannot prove equal. Users keep theirs. */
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
    w->rewriter(b, n, out, w->context);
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

fr_status fr_rewrite(fr_graph *g, fr_rewriter rewriter, const void *context, bool *changed,
                     fr_error *err) {
    fr_arena *scratch = fr_arena_child(g->arena);
    walk w = {fr_builder_new(g, scratch, err), scratch, rewriter, context};
    fr_sweep(g);
    rewrite_block(&w, &g->body);
    fr_status status = w.b->status;
    if (status == FR_OK) fr_sweep(g);
    if (changed) *changed = w.changed;
    fr_arena_release(scratch);
    return status;
}

fr_status fr_rewrite_fully(fr_graph *g, fr_rewriter rewriter, const void *context, fr_error *err) {
    bool changed = true;
    for (int round = 0; changed && round < MAX_ROUNDS; round++)
        FR_TRY(fr_rewrite(g, rewriter, context, &changed, err));
    return FR_OK;
}

static void try_rules(fr_builder *b, const fr_node *n, fr_val *out, const void *rules) {
    for (const fr_rule *rule = rules; rule->apply && !out[0]; rule++)
        if (rule->op ? rule->op == n->op : n->op->flags & FR_ELEMENTWISE)
            out[0] = rule->apply(b, n);
}

fr_status fr_apply_rules(fr_graph *g, const fr_rule *rules, fr_error *err) {
    return fr_rewrite_fully(g, try_rules, rules, err);
}

fr_node *fr_rebuild(fr_builder *b, const fr_node *n, const fr_val *in) {
    return fr_add_node(b, fr_node_new(b, n->op, n->attrs, n->n_in, in));
}

fr_val fr_rebuild_on(fr_builder *b, const fr_node *n, fr_val first) {
    fr_val *in = fr_copy(b->arena, n->in, (size_t)n->n_in * sizeof(fr_val));
    in[0] = first;
    return fr_result(b, fr_rebuild(b, n, in), 0);
}
