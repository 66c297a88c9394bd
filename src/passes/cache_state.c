#include <string.h>

#include "ops/cache.h"
#include "ops/compose.h"
#include "passes/generation.h"
#include "passes/rewrite.h"

enum { TOKEN_AXIS = 2 };

typedef struct cache {
    int input, output;
    const fr_node *concat;
    fr_val state, updated; /* the input's new parameter, and the output's new value */
} cache;

typedef FR_LIST(cache) caches;

/* A float16 model converts its caches on the way in and out. */
static fr_val before_casts(fr_val v, bool *is_shared) {
    for (; *is_shared |= v->uses > 1, fr_producer(v, &fr_op_cast); v = v->node->in[0])
        if (!fr_is_float(fr_dtype_of(v->node->in[0]))) break;
    return v;
}

static int input_number(const fr_graph *g, fr_val v) {
    for (int i = 0; i < g->body.parameters.count; i++)
        if (g->body.parameters.at[i] == v) return i;
    return -1;
}

static bool find_cache(const fr_graph *g, int output, cache *found) {
    fr_val present = g->body.results.at[output];
    const fr_node *concat = fr_producer(before_casts(present, &(bool){false}), &fr_op_concat);
    if (!concat || concat->n_in != 2 || fr_rank(present) != 4 || g->outputs.at[output].rank ||
        ((const fr_axis_attrs *)concat->attrs)->axis != TOKEN_AXIS)
        return false;
    bool is_shared = false;
    fr_val past = before_casts(concat->in[0], &is_shared);
    *found = (cache){input_number(g, past), output, concat};
    return found->input >= 0 && !is_shared && fr_dtype_of(past) == fr_dtype_of(present) &&
           fr_dim_as_symbol(g->inputs.at[found->input].declared.shape.at[TOKEN_AXIS]);
}

static void rename_size(fr_declaration *list, int count, const char *port) {
    for (int i = 0; i < count; i++)
        if (strcmp(list[i].name, port) == 0) list[i].size_names[TOKEN_AXIS] = "capacity";
}

static bool is_input_name(const fr_import *report, const char *name) {
    FR_EACH (input, report->inputs)
        if (strcmp(input->name, name) == 0) return true;
    return false;
}

/* Adds the input that carries a length, which is named after it. Returns the new capacity. */
static fr_dim add_length_input(fr_builder *b, fr_import *report, fr_dim length) {
    const char *size_name = fr_dim_as_symbol(length)->name;
    const char *name = size_name ? size_name : "past_length";
    while (is_input_name(report, name)) name = fr_format(b->arena, "%s_", name);
    fr_add_input(b, name, (fr_type){FR_U8, FR_SHAPE(length, fr_int(b, 0))});
    fr_dim_set_guess(length, 256);
    FR_PUSH(b->arena, report->inputs,
            (fr_declaration){name, FR_U8, true, false, FR_INTS(-1, 0), {name}});
    return fr_new_extent(b, FR_SYMBOL_ENTRY, "capacity");
}

/* `capacities` has one for each length. */
static void declare_state(fr_builder *b, fr_import *report, fr_map *capacities, cache *c) {
    fr_graph *g = b->graph;
    fr_dim length = g->inputs.at[c->input].declared.shape.at[TOKEN_AXIS];
    fr_dim capacity = fr_map_get(capacities, &length, sizeof(fr_dim));
    if (!capacity) capacity = add_length_input(b, report, length);
    fr_map_put(capacities, &length, sizeof(fr_dim), capacity);
    fr_port *port = &g->inputs.at[c->input];
    port->declared.shape.at[TOKEN_AXIS] = capacity;
    c->state = g->body.parameters.at[c->input] = fr_value_new(g, FR_PARAMETER, port->declared);
    rename_size(report->inputs.at, report->inputs.count, port->name);
    rename_size(report->outputs.at, report->outputs.count, g->outputs.at[c->output].name);
}

static void update_state(fr_builder *b, const fr_node *n, fr_val *out, const void *data) {
    FR_EACH (c, *(const caches *)data) {
        if (c->concat != n) continue;
        fr_dim capacity = fr_extent(c->state, TOKEN_AXIS), total = fr_extent(n->out[0], TOKEN_AXIS);
        fr_require(b, fr_dim_le(total, capacity), "{} tokens do not fit a cache with room for {}",
                   FR_SHAPE(total, capacity));
        fr_val starts = fr_broadcast(b, fr_from_size(b, fr_extent(n->in[0], TOKEN_AXIS)),
                                     FR_SHAPE(fr_extent(n->out[0], 0)));
        c->updated = fr_update_cache(b, c->state, fr_cast(b, n->in[1], fr_dtype_of(c->state)),
                                     starts, (fr_update_cache_attrs){capacity});
        out[0] = fr_cast(b, fr_narrow(b, c->updated, TOKEN_AXIS, fr_int(b, 0), total),
                         fr_dtype_of(n->out[0]));
    }
}

static void list_states(fr_graph *g) {
    for (int output = 0; output < g->outputs.count; output++) {
        const fr_node *n = fr_producer(g->body.results.at[output], &fr_op_update_cache);
        int input = n ? input_number(g, n->in[0]) : -1;
        if (input >= 0)
            FR_PUSH(g->arena, g->states,
                    (fr_property){g->outputs.at[output].name, g->inputs.at[input].name});
    }
}

static bool is_listed(const caches *found, const fr_node *concat) {
    FR_EACH (c, *found)
        if (c->concat == concat) return true;
    return false;
}

fr_status fr_make_caches_state(fr_imported *imported, fr_error *err) {
    fr_graph *g = imported->graph;
    fr_arena *scratch = fr_arena_child(g->arena);
    fr_builder *b = fr_builder_new(g, scratch, err);
    fr_map capacities = {scratch};
    caches found = {0};
    fr_sweep(g);
    for (int output = 0; output < g->outputs.count; output++) {
        cache c;
        if (find_cache(g, output, &c) && !is_listed(&found, c.concat)) FR_PUSH(scratch, found, c);
    }
    FR_EACH (c, found) declare_state(b, &imported->report, &capacities, c);
    fr_status status = fr_rewrite(g, update_state, &found, err);
    if (status == FR_OK) {
        FR_EACH (c, found) g->body.results.at[c->output] = c->updated;
        fr_sweep(g);
        list_states(g);
    }
    fr_arena_release(scratch);
    return status;
}
