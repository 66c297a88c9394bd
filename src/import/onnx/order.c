/* Sorts a graph's nodes topologically. The depth-first search has an explicit stack, since chains
 * can be long. */
#include <string.h>

#include "import/onnx/proto.h"

typedef enum progress { UNSEEN, STARTED, PLACED } progress;

typedef struct vertex {
    const fr_onnx_node_proto *proto;
    FR_LIST(struct vertex *) sources;
    bool live;
    progress progress;
    int next_source;
} vertex;

typedef struct sorter {
    fr_arena *arena;
    fr_onnx_graph *graph;
    fr_map makers; /* name -> vertex */
    fr_map inputs;
    fr_map supplied; /* inputs, initializers, and the captures found so far */
    FR_LIST(vertex *) stack;
} sorter;

static void depend(sorter *s, vertex *user, const char *name) {
    if (!*name) return;
    vertex *maker = fr_map_find(&s->makers, name);
    if (maker) FR_PUSH(s->arena, user->sources, maker);
    if (maker || fr_map_find(&s->supplied, name)) return;
    fr_map_set(&s->supplied, name, name);
    FR_PUSH(s->arena, s->graph->captures, name);
}

fr_onnx_names fr_onnx_reads(fr_arena *arena, const fr_onnx_node_proto *proto) {
    fr_onnx_names names = {0};
    FR_EACH (name, proto->inputs) FR_PUSH(arena, names, *name);
    FR_EACH (attribute, proto->attributes) {
        if (!attribute->graph) continue;
        FR_EACH (name, attribute->graph->captures) FR_PUSH(arena, names, *name);
    }
    return names;
}

static void find_sources(sorter *s, vertex *v) {
    fr_onnx_names names = fr_onnx_reads(s->arena, v->proto);
    FR_EACH (name, names) depend(s, v, *name);
}

static void mark_live(sorter *s) {
    vertex outputs = {0};
    FR_EACH (port, s->graph->outputs) depend(s, &outputs, port->declared.name);
    for (vertex *v = &outputs; v; v = s->stack.count ? s->stack.at[--s->stack.count] : NULL) {
        if (v->proto) find_sources(s, v);
        FR_EACH (source, v->sources) {
            if (!(*source)->live) FR_PUSH(s->arena, s->stack, *source);
            (*source)->live = true;
        }
    }
}

static fr_status place(sorter *s, vertex *root, fr_error *err) {
    FR_PUSH(s->arena, s->stack, root);
    while (s->stack.count) {
        vertex *v = s->stack.at[s->stack.count - 1];
        v->progress = STARTED;
        if (v->next_source == v->sources.count) {
            FR_PUSH(s->arena, s->graph->nodes, *v->proto);
            v->progress = PLACED;
            s->stack.count--;
            continue;
        }
        vertex *source = v->sources.at[v->next_source++];
        if (source->progress == STARTED)
            return fr_fail(err, FR_E_FORMAT, "the graph has a cycle through the value \"%s\"",
                           source->proto->outputs.at[0]);
        if (source->progress == UNSEEN) FR_PUSH(s->arena, s->stack, source);
    }
    return FR_OK;
}

static bool is_constant(const vertex *v) {
    return !*v->proto->domain && strcmp(v->proto->op, "Constant") == 0;
}

/* To ONNX Runtime a Constant is one more initializer, and the last of a name counts. */
static bool replaces_constant(const sorter *s, const vertex *v, const char *name) {
    const vertex *earlier = fr_map_find(&s->makers, name);
    return is_constant(v) && (earlier ? is_constant(earlier) : !fr_map_find(&s->inputs, name));
}

static fr_status add_vertex(sorter *s, vertex *v, fr_error *err) {
    FR_EACH (attribute, v->proto->attributes)
        if (attribute->graph) FR_TRY(fr_onnx_order(attribute->graph, s->arena, err));
    FR_EACH (name, v->proto->outputs) {
        if (!**name) continue;
        bool defined = fr_map_find(&s->makers, *name) || fr_map_find(&s->supplied, *name);
        if (defined && !replaces_constant(s, v, *name))
            return fr_fail(err, FR_E_FORMAT, "the value \"%s\" is defined twice", *name);
        fr_map_set(&s->makers, *name, v);
    }
    return FR_OK;
}

fr_status fr_onnx_order(fr_onnx_graph *graph, fr_arena *arena, fr_error *err) {
    sorter s = {arena, graph, {arena}, {arena}, {arena}};
    FR_EACH (port, graph->inputs) fr_map_set(&s.inputs, port->declared.name, port);
    FR_EACH (port, graph->inputs) fr_map_set(&s.supplied, port->declared.name, port);
    FR_EACH (stored, graph->initializers) fr_map_set(&s.supplied, stored->name, stored);
    int count = graph->nodes.count;
    vertex *vertices = FR_NEW(arena, vertex, count);
    for (int i = 0; i < count; i++) {
        vertices[i].proto = &graph->nodes.at[i];
        FR_TRY(add_vertex(&s, &vertices[i], err));
    }
    mark_live(&s);
    graph->nodes = (__typeof__(graph->nodes)){0};
    for (vertex *v = vertices; v < vertices + count; v++)
        if (v->live && v->progress == UNSEEN) FR_TRY(place(&s, v, err));
    return FR_OK;
}
