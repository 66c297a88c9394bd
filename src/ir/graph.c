#include "ir/graph.h"

#include "ir/op.h"

fr_graph *fr_graph_new(fr_arena *arena) {
    fr_graph *g = FR_NEW(arena, fr_graph, 1);
    g->arena = g->small_values.arena = arena;
    g->algebra = fr_algebra_new(arena);
    g->body.open = true;
    return g;
}

fr_val fr_value_new(fr_graph *g, fr_value_kind kind, fr_type type) {
    fr_val v = FR_NEW(g->arena, struct fr_value, 1);
    *v = (struct fr_value){.kind = kind, .id = g->value_count++, .type = type};
    return v;
}

/* ---- Dead-code elimination, from the results backwards. */

typedef struct sweep {
    bool *value_seen, *symbol_used;
} sweep;

static void use_dim(fr_dim *dim, void *context) {
    if (fr_dim_uses_kind(*dim, FR_SYMBOL_LATE))
        fr_dim_mark_symbols(*dim, ((sweep *)context)->symbol_used);
}

/* Resets a value's count of uses the first time that this sweep meets it. */
static void see(sweep *s, fr_val v) {
    if (!s->value_seen[v->id]) v->uses = 0;
    s->value_seen[v->id] = true;
}

static void use_type(sweep *s, fr_val v) {
    for (int axis = 0; axis < fr_rank(v); axis++) use_dim(&v->type.shape.at[axis], s);
}

static void use(sweep *s, fr_val v) {
    if (!v) return;
    see(s, v);
    v->uses++;
    if (v->kind != FR_SIZES) return;
    for (int64_t i = fr_static_elements(&v->type.shape) - 1; i >= 0; i--) use_dim(&v->sizes[i], s);
}

static bool is_needed(sweep *s, const fr_node *n) {
    bool needed = n->op->flags & FR_EFFECT;
    for (int i = 0; i < n->n_out; i++) {
        see(s, n->out[i]);
        needed |= n->out[i]->uses > 0;
    }
    FR_EACH (symbol, n->bound) needed |= s->symbol_used[fr_dim_as_symbol(*symbol)->id];
    return needed;
}

static void sweep_block(sweep *s, fr_block *block) {
    FR_EACH (result, block->results) use(s, *result);
    int first = block->nodes.count;
    for (int i = first - 1; i >= 0; i--) {
        fr_node *n = block->nodes.at[i];
        if (!is_needed(s, n)) continue;
        block->nodes.at[--first] = n;
        for (int k = 0; k < n->n_blocks; k++) sweep_block(s, n->blocks[k]);
        for (int k = 0; k < n->n_in; k++) use(s, n->in[k]);
        for (int k = 0; k < n->n_out; k++) use_type(s, n->out[k]);
        fr_each_attr_dim(n, use_dim, s);
    }
    block->nodes.count -= first;
    for (int i = 0; i < block->nodes.count; i++) block->nodes.at[i] = block->nodes.at[first + i];
    FR_EACH (parameter, block->parameters) see(s, *parameter);
}

void fr_sweep(fr_graph *g) {
    fr_arena *scratch = fr_arena_child(g->arena);
    sweep s = {FR_NEW(scratch, bool, g->value_count),
               FR_NEW(scratch, bool, fr_symbol_count(g->algebra))};
    FR_EACH (port, g->outputs)
        if (port->rank) use_dim(&port->rank, &s);
    sweep_block(&s, &g->body);
    fr_arena_release(scratch);
}
