#include "passes/planes.h"

#include "ops/window.h"
#include "passes/transposes.h"

enum { CHANNELS_FIRST = 1, CHANNELS_LAST = 2 };

typedef struct surveyor {
    unsigned *orders;
    fr_val *sources; /* by value id: the channels-last result that it alone is made from, or NULL */
} surveyor;

bool fr_puts_channels_first(fr_ints perm) {
    for (int axis = 2; axis < perm.count; axis++)
        if (perm.at[axis] != axis - 1) return false;
    return perm.count > 2 && perm.at[0] == 0;
}

static bool makes_planes(const fr_node *n) {
    return n->op == &fr_op_transpose && fr_puts_channels_first(fr_perm_of(n));
}

static fr_val source_of(const surveyor *s, const fr_node *n) {
    if (n->op == &fr_op_conv) return n->out[0];
    if (!(n->op->flags & (FR_VIEW | FR_ELEMENTWISE)) || makes_planes(n)) return NULL;
    fr_val source = s->sources[n->in[0]->id];
    for (int i = 1; i < n->n_in; i++)
        if (!fr_suits_any_order(n->in[i]) && s->sources[n->in[i]->id] != source) return NULL;
    return source;
}

static void note_use(surveyor *s, fr_val v, unsigned order) {
    if (v && s->sources[v->id]) s->orders[s->sources[v->id]->id] |= order;
}

static void survey_block(surveyor *s, const fr_block *block) {
    FR_EACH (item, block->nodes) {
        const fr_node *n = *item;
        for (int k = 0; k < n->n_blocks; k++) survey_block(s, n->blocks[k]);
        fr_val source = source_of(s, n);
        if (source) s->sources[n->out[0]->id] = source;
        for (int i = 0; i < n->n_in && (!source || n->op == &fr_op_conv); i++)
            note_use(s, n->in[i], makes_planes(n) ? CHANNELS_FIRST : CHANNELS_LAST);
    }
    FR_EACH (result, block->results) note_use(s, *result, CHANNELS_LAST);
}

fr_plane_survey fr_survey_planes(fr_graph *g) {
    surveyor s = {FR_NEW(g->arena, unsigned, g->value_count),
                  FR_NEW(g->arena, fr_val, g->value_count)};
    survey_block(&s, &g->body);
    return (fr_plane_survey){s.orders, g->value_count};
}

bool fr_is_wanted_in_planes(const fr_plane_survey *survey, const fr_node *n) {
    return n->out[0]->id < survey->count && survey->orders[n->out[0]->id] == CHANNELS_FIRST;
}
