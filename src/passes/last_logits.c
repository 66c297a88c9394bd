/* A node is cut to the last token if it treats each token apart, and all its users are cut. */
#include <string.h>

#include "ops/compose.h"
#include "passes/generation.h"
#include "passes/rewrite.h"

enum { TOKEN_AXIS = 1, RANK = 3, MAX_HEAD_NODES = 16 };

typedef struct cutter {
    fr_builder *b;
    fr_dim tokens;
    int *cut_uses; /* by value id, as is `last` */
    fr_val *last;
} cutter;

static bool has_tokens(const cutter *c, fr_val v) {
    return v && fr_rank(v) == RANK && fr_dim_refresh(fr_extent(v, TOKEN_AXIS)) == c->tokens;
}

static bool is_same_for_all_tokens(fr_val v) {
    return fr_rank(v) < 2 || fr_dim_is(fr_extent(v, -2), 1);
}

static bool treats_tokens_apart(const cutter *c, const fr_node *n) {
    if (n->op->flags & FR_ELEMENTWISE) {
        for (int i = 0; i < n->n_in; i++)
            if (!has_tokens(c, n->in[i]) && !is_same_for_all_tokens(n->in[i])) return false;
        return true;
    }
    if (n->n_in == 0 || !has_tokens(c, n->in[0])) return false;
    if (n->op == &fr_op_matmul) return fr_rank(n->in[1]) == 2;
    if (n->op == &fr_op_reduce)
        return !(((const fr_reduce_attrs *)n->attrs)->axes & FR_AXIS(TOKEN_AXIS));
    if (n->op == &fr_op_slice) return ((const fr_slice_attrs *)n->attrs)->axis != TOKEN_AXIS;
    return n->op == &fr_op_layer_norm || n->op == &fr_op_gelu;
}

static bool is_cut(const cutter *c, const fr_node *n) {
    return n->n_out == 1 && has_tokens(c, n->out[0]) &&
           c->cut_uses[n->out[0]->id] == n->out[0]->uses && treats_tokens_apart(c, n);
}

static fr_val last_token_of(const cutter *c, fr_val v) {
    if (!has_tokens(c, v)) return v;
    if (c->last[v->id]) return c->last[v->id];
    return fr_narrow(c->b, v, TOKEN_AXIS, fr_dim_addi(c->tokens, -1), fr_int(c->b, 1));
}

/* The cut nodes are added at the end of the graph, and those that they replace then die. */
static fr_val cut(cutter *c, fr_val logits) {
    const fr_block *body = c->b->block;
    int count = body->nodes.count;
    bool *chosen = FR_NEW(c->b->arena, bool, count);
    c->cut_uses[logits->id] = 1;
    for (int at = count - 1; at >= 0; at--) {
        const fr_node *n = body->nodes.at[at];
        chosen[at] = is_cut(c, n);
        for (int i = 0; chosen[at] && i < n->n_in; i++) c->cut_uses[n->in[i]->id]++;
    }
    for (int at = 0; at < count; at++) {
        const fr_node *n = body->nodes.at[at];
        if (!chosen[at]) continue;
        fr_val in[3];
        for (int i = 0; i < n->n_in; i++) in[i] = last_token_of(c, n->in[i]);
        c->last[n->out[0]->id] = fr_result(c->b, fr_rebuild(c->b, n, in), 0);
    }
    return last_token_of(c, logits);
}

/* The operand of a slice that keeps the last token, or NULL. */
static fr_val sliced_to_last(const fr_node *n) {
    const fr_slice_attrs *slice = n->attrs;
    if (n->op != &fr_op_slice || fr_rank(n->in[0]) != RANK || slice->axis != TOKEN_AXIS)
        return NULL;
    fr_dim last = fr_dim_addi(fr_extent(n->in[0], TOKEN_AXIS), -1);
    bool is_last = fr_dim_is(slice->count, 1) && fr_dim_equal(slice->start, last) == FR_YES;
    return is_last ? n->in[0] : NULL;
}

/* The value to cut: the logits; or if the model has cut just its head, what that is a slice of. */
static fr_val all_tokens(fr_val logits) {
    if (!fr_dim_is(fr_extent(logits, TOKEN_AXIS), 1)) return logits;
    fr_val v = logits;
    for (int i = 0; i < MAX_HEAD_NODES && v->node && v->uses == 1; i++, v = v->node->in[0]) {
        if (v->node->n_in == 0 || v->node->n_in > 3 || v->node->n_out != 1 || v->node->n_blocks ||
            !v->node->in[0])
            return NULL;
        if (sliced_to_last(v->node)) return v->node->in[0];
    }
    return NULL;
}

/* Builds the head that all_tokens has walked, on the cut value. */
static fr_val cut_before_head(cutter *c, fr_val v) {
    if (sliced_to_last(v->node)) return cut(c, v->node->in[0]);
    fr_val in[3];
    memcpy((void *)in, (const void *)v->node->in, (size_t)v->node->n_in * sizeof(fr_val));
    in[0] = cut_before_head(c, in[0]);
    return fr_result(c->b, fr_rebuild(c->b, v->node, in), 0);
}

fr_status fr_keep_last_logits(fr_graph *g, fr_error *err) {
    int output = g->outputs.count - 1;
    while (output > 0 && strcmp(g->outputs.at[output].name, "logits") != 0) output--;
    fr_val logits = g->body.results.at[output];
    if (fr_rank(logits) != RANK || g->outputs.at[output].rank) return FR_OK;
    fr_sweep(g);
    fr_val all = all_tokens(logits);
    if (!all) return FR_OK;
    fr_arena *scratch = fr_arena_child(g->arena);
    fr_builder *b = fr_builder_new(g, scratch, err);
    fr_require(b, fr_dim_gei(fr_extent(all, TOKEN_AXIS), 1), "there is no token", (fr_shape){0});
    cutter c = {b, fr_dim_refresh(fr_extent(all, TOKEN_AXIS)), FR_NEW(scratch, int, g->value_count),
                FR_NEW(scratch, fr_val, g->value_count)};
    g->body.results.at[output] = all == logits ? cut(&c, logits) : cut_before_head(&c, logits);
    fr_status status = b->status;
    if (status == FR_OK) fr_sweep(g);
    fr_arena_release(scratch);
    return status;
}
