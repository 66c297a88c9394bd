#include "passes/weight_survey.h"

#include "ops/data_movement.h"
#include "ops/eval/evaluate.h"

enum { MIN_TIED_ELEMENTS = 1 << 16 };

typedef struct surveyor {
    fr_arena *arena;
    fr_weight_use *uses;
    FR_LIST(const fr_node *) lookups, products;
} surveyor;

bool fr_is_table_lookup(const fr_node *n) {
    if (n->op != &fr_op_gather || ((const fr_axis_attrs *)n->attrs)->axis != 0) return false;
    fr_val table = n->in[0];
    return table->constant && !n->in[1]->constant && fr_rank(table) == 2 &&
           (fr_dtype_of(table) == FR_F32 || fr_is_half(fr_dtype_of(table)));
}

static void note_factor(surveyor *s, fr_val v) {
    while (v->node && (v->node->op->flags & FR_VIEW || v->node->op == &fr_op_cast))
        v = v->node->in[0];
    s->uses[v->id].scales_data = true;
}

static void collect(surveyor *s, const fr_block *block) {
    FR_EACH (node, block->nodes) {
        const fr_node *n = *node;
        for (int k = 0; k < n->n_blocks; k++) collect(s, n->blocks[k]);
        if (fr_is_table_lookup(n) && fr_static_elements(&n->in[0]->type.shape) >= MIN_TIED_ELEMENTS)
            FR_PUSH(s->arena, s->lookups, n);
        if (n->op == &fr_op_matmul && n->in[1]->constant && fr_rank(n->in[1]) == 2)
            FR_PUSH(s->arena, s->products, n);
        for (int i = 0; n->op == &fr_op_mul && i < 2; i++)
            if (!n->in[1 - i]->constant) note_factor(s, n->in[i]);
    }
}

/* Exporters may store the two apart. A sample of the elements decides, since a wrong guess costs
 * only a little speed: equal bytes are what makes the artifact store a table once. */
static bool looks_like_transpose(fr_arena *arena, fr_val table, fr_val weights) {
    enum { SAMPLES = 64 };
    if (fr_extent(table, 0) != fr_extent(weights, 1) ||
        fr_extent(table, 1) != fr_extent(weights, 0))
        return false;
    if (fr_producer(weights, &fr_op_transpose) && weights->node->in[0] == table) return true;
    fr_arena *scratch = fr_arena_child(arena);
    fr_tensor t, w;
    fr_error ignored;
    bool same = fr_evaluate_constant(table, scratch, &t, &ignored) == FR_OK &&
                fr_evaluate_constant(weights, scratch, &w, &ignored) == FR_OK;
    for (int64_t i = 0; same && i < SAMPLES; i++) {
        int64_t rows = t.shape.at[0], depth = t.shape.at[1], r = i * rows / SAMPLES, k = i % depth;
        same = fr_get_float(t.dtype, t.data, r * depth + k) ==
               fr_get_float(w.dtype, w.data, k * rows + r);
    }
    fr_arena_release(scratch);
    return same;
}

const fr_weight_use *fr_survey_weights(fr_graph *g, fr_arena *arena) {
    surveyor s = {arena, FR_NEW(arena, fr_weight_use, g->value_count)};
    collect(&s, &g->body);
    FR_EACH (lookup, s.lookups) {
        fr_val table = (*lookup)->in[0];
        if (fr_producer(table, &fr_op_decode)) continue; /* it is coded in any case */
        FR_EACH (product, s.products)
            if (looks_like_transpose(arena, table, (*product)->in[1]))
                s.uses[(*lookup)->out[0]->id].tied = s.uses[(*product)->out[0]->id].tied = true;
    }
    return s.uses;
}
