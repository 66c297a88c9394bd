/* Edmonds and Karp's method: flow is pushed along shortest paths until none is left, and what the
 * source then still reaches is its side. */
#include "passes/min_cut.h"

#include "base/integer.h"

enum { NONE = -1 };

/* Edge e ^ 1 is the way back along edge e. */
typedef struct edge {
    int to, next;
    int64_t room;
} edge;

typedef struct vertex {
    int first;     /* of its edges */
    int search;    /* the last one that reached it */
    int came_with; /* by which edge */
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

static void add_half(fr_network *net, int from, int to, int64_t room) {
    FR_PUSH(net->arena, net->edges, (edge){to, net->vertices.at[from].first, room});
    net->vertices.at[from].first = net->edges.count - 1;
}

void fr_add_edge(fr_network *net, int from, int to, int64_t cost) {
    add_half(net, from, to, cost);
    add_half(net, to, from, 0);
}

static bool find_path(fr_network *net, int *queue) {
    vertex *vertices = net->vertices.at;
    const edge *edges = net->edges.at;
    vertices[FR_SOURCE].search = ++net->search;
    queue[0] = FR_SOURCE;
    for (int done = 0, count = 1; done < count; done++) {
        for (int e = vertices[queue[done]].first; e != NONE; e = edges[e].next) {
            vertex *next = &vertices[edges[e].to];
            if (edges[e].room == 0 || next->search == net->search) continue;
            next->search = net->search;
            next->came_with = e;
            if (edges[e].to == FR_SINK) return true;
            queue[count++] = edges[e].to;
        }
    }
    return false;
}

static void fill_path(fr_network *net) {
    const vertex *vertices = net->vertices.at;
    edge *edges = net->edges.at;
    int64_t flow = FR_INFINITE_CAPACITY;
    for (int v = FR_SINK; v != FR_SOURCE; v = edges[vertices[v].came_with ^ 1].to)
        flow = fr_min_int(flow, edges[vertices[v].came_with].room);
    for (int v = FR_SINK; v != FR_SOURCE; v = edges[vertices[v].came_with ^ 1].to) {
        edges[vertices[v].came_with].room -= flow;
        edges[vertices[v].came_with ^ 1].room += flow;
    }
}

const bool *fr_min_cut(fr_network *net) {
    int *queue = FR_NEW(net->arena, int, net->vertices.count);
    while (find_path(net, queue)) fill_path(net);
    bool *with_sink = FR_NEW(net->arena, bool, net->vertices.count);
    for (int v = 0; v < net->vertices.count; v++)
        with_sink[v] = net->vertices.at[v].search != net->search;
    return with_sink;
}
