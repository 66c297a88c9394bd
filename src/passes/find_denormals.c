/* Decides whether a run keeps denormals instead of flushing them to zero. The graph is unchanged.
 *
 *   y = log (add x, 1e-40)           keeps them
 *   y = conv (add x, bias), w        flushes them, even if some of `bias` or `w` is denormal
 *
 * A model that writes a denormal constant on purpose needs it. But training also leaves denormals
 * among ordinary weights, where they change nothing and would slow every sum that they enter. So
 * one counts only if its whole tensor is tiny, or if it can reach a place where it would show. */
#include <float.h>
#include <math.h>

#include "ops/eval/evaluate.h"
#include "ops/layers.h"
#include "passes/passes.h"

/* A factor below this makes denormals of ordinary numbers. */
static const double tiny = 1e-30;

typedef struct search {
    fr_arena *arena;
    bool *shows; /* by value id: a denormal element could change an output */
    bool found;
} search;

static double least_normal(fr_dtype dtype) { return dtype == FR_F64 ? DBL_MIN : FLT_MIN; }

/* float16's denormals are normal numbers in float32, which is what computes on them. */
static bool may_hold_denormals(fr_val v) {
    return v->constant && fr_is_float(fr_dtype_of(v)) && fr_dtype_of(v) != FR_F16;
}

/* Whether all of a literal is tiny, and some of it is below `bound` without being 0. */
static bool is_wholly_tiny(fr_val literal, double bound) {
    bool any = false;
    for (int64_t i = fr_static_elements(&literal->type.shape) - 1; i >= 0; i--) {
        double magnitude = fabs(fr_get_float(fr_dtype_of(literal), literal->data, i));
        if (magnitude >= tiny) return false;
        any |= magnitude > 0 && magnitude < bound;
    }
    return any;
}

static bool has_denormal(fr_arena *arena, fr_val constant) {
    fr_arena *scratch = fr_arena_child(arena);
    fr_tensor t;
    fr_error ignored; /* writing the weights fails the same way, and reports it */
    bool evaluated = fr_evaluate_constant(constant, scratch, &t, &ignored) == FR_OK, found = false;
    for (int64_t i = evaluated ? fr_tensor_elements(&t) - 1 : -1; i >= 0 && !found; i--) {
        double magnitude = fabs(fr_get_float(t.dtype, t.data, i));
        found = magnitude > 0 && magnitude < least_normal(t.dtype);
    }
    fr_arena_release(scratch);
    return found;
}

/* Whether the node's result can differ widely between 0 and a denormal in that operand. */
static bool magnifies(const fr_node *n, int operand) {
    const fr_op *op = n->op;
    if (op == &fr_op_div) return operand == 1;
    return op == &fr_op_log || op == &fr_op_pow || op == &fr_op_rem || op == &fr_op_ceil ||
           op == &fr_op_floor || n->n_blocks > 0 ||
           (op->flags & FR_ELEMENTWISE && !fr_is_float(fr_dtype_of(n->out[0])));
}

/* Whether the node sums a denormal with enough ordinary numbers to hide it. */
static bool absorbs(const fr_op *op) {
    return op == &fr_op_conv || op == &fr_op_matmul || op == &fr_op_attention ||
           op == &fr_op_recurrent || op == &fr_op_softmax || op == &fr_op_layer_norm;
}

static void visit_operand(search *s, const fr_node *n, int operand) {
    fr_val v = n->in[operand];
    bool passes_on = n->n_out > 0 && s->shows[n->out[0]->id] && !absorbs(n->op);
    bool shows = passes_on || magnifies(n, operand), is_new = shows && !s->shows[v->id];
    if (may_hold_denormals(v) && v->kind == FR_LITERAL) {
        bool scales = n->op == &fr_op_mul && fr_dtype_of(v) != FR_F64;
        s->found |= is_wholly_tiny(v, scales ? tiny : least_normal(fr_dtype_of(v)));
    }
    if (n->n_out > 0 && n->out[0]->constant) return; /* no run computes it */
    if (is_new && may_hold_denormals(v)) s->found |= has_denormal(s->arena, v);
    s->shows[v->id] |= shows;
}

static void visit_block(search *s, const fr_block *block) {
    FR_EACH (result, block->results) {
        s->shows[(*result)->id] = true;
        if (may_hold_denormals(*result)) s->found |= has_denormal(s->arena, *result);
    }
    for (int k = block->nodes.count - 1; k >= 0 && !s->found; k--) {
        const fr_node *n = block->nodes.at[k];
        if (n->op == &fr_op_layer_norm) {
            double epsilon = ((const fr_layer_norm_attrs *)n->attrs)->epsilon;
            s->found |= epsilon > 0 && epsilon < least_normal(fr_dtype_of(n->out[0]));
        }
        for (int i = 0; i < n->n_blocks; i++) visit_block(s, n->blocks[i]);
        for (int i = 0; i < n->n_in; i++)
            if (n->in[i]) visit_operand(s, n, i);
    }
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    fr_arena *scratch = fr_arena_child(g->arena);
    search s = {scratch, FR_NEW(scratch, bool, g->value_count)};
    visit_block(&s, &g->body);
    g->keeps_denormals = s.found;
    fr_arena_release(scratch);
    return FR_OK;
}

const fr_pass fr_pass_find_denormals = {"find_denormals", run};
