/* The Edmonds-Karp algorithm: flow is pushed along shortest augmenting paths until there is none.
 * The vertices that the source can still reach are then its set. */
#include "passes/min_cut.h"

#include "base/integer.h"

enum { NONE = -1 };

/* Edges come in pairs: edge e ^ 1 is the reverse of edge e. */
typedef struct edge {
    int to, next;
    int64_t residual;
} edge;

typedef struct vertex {
    int first;  /* the head of its list of edges */
    int search; /* the number of the last search that reached it */
    int via;    /* the edge by which that search did */
} vertex;

struct fr_network {
    fr_arena *arena;
    FR_LIST(vertex) vertices;
    FR_LIST(edge) edges;
    int search;
};

int fr_add_vertex(fr_network *net) {
    FR_PUSH(net->arena, net->vertices, (vertex){NONE});
    return net->vertices.count - 1;
}

fr_network *fr_network_new(fr_arena *arena) {
    fr_network *net = FR_NEW(arena, fr_network, 1);
    net->arena = arena;
    fr_add_vertex(net);
    fr_add_vertex(net);
    return net;
}

static void add_half(fr_network *net, int from, int to, int64_t residual) {
    FR_PUSH(net->arena, net->edges, (edge){to, net->vertices.at[from].first, residual});
    net->vertices.at[from].first = net->edges.count - 1;
}

void fr_add_edge(fr_network *net, int from, int to, int64_t capacity) {
    add_half(net, from, to, capacity);
    add_half(net, to, from, 0);
}

/* Breadth-first search for a path from the source to the sink with residual capacity. */
static bool find_path(fr_network *net, int *queue) {
    vertex *vertices = net->vertices.at;
    const edge *edges = net->edges.at;
    vertices[FR_SOURCE].search = ++net->search;
    queue[0] = FR_SOURCE;
    for (int done = 0, count = 1; done < count; done++) {
        for (int e = vertices[queue[done]].first; e != NONE; e = edges[e].next) {
            vertex *next = &vertices[edges[e].to];
            if (edges[e].residual == 0 || next->search == net->search) continue;
            next->search = net->search;
            next->via = e;
            if (edges[e].to == FR_SINK) return true;
            queue[count++] = edges[e].to;
        }
    }
    return false;
}

static void augment(fr_network *net) {
    const vertex *vertices = net->vertices.at;
    edge *edges = net->edges.at;
    int64_t flow = FR_INFINITE_CAPACITY;
    for (int v = FR_SINK; v != FR_SOURCE; v = edges[vertices[v].via ^ 1].to)
        flow = fr_min_int(flow, edges[vertices[v].via].residual);
    for (int v = FR_SINK; v != FR_SOURCE; v = edges[vertices[v].via ^ 1].to) {
        edges[vertices[v].via].residual -= flow;
        edges[vertices[v].via ^ 1].residual += flow;
    }
}

const bool *fr_min_cut(fr_network *net) {
    int *queue = FR_NEW(net->arena, int, net->vertices.count);
    while (find_path(net, queue)) augment(net);
    bool *with_sink = FR_NEW(net->arena, bool, net->vertices.count);
    for (int v = 0; v < net->vertices.count; v++)
        with_sink[v] = net->vertices.at[v].search != net->search;
    return with_sink;
}
