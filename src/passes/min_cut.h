/* The cheapest way to divide the vertices of a network between two sides. */
#ifndef FR_PASSES_MIN_CUT_H
#define FR_PASSES_MIN_CUT_H

#include <stdint.h>

#include "base/arena.h"

/* The two vertices that every network starts with, one on each side. */
enum { FR_SOURCE, FR_SINK };

/* The cost of an edge that must not be cut. Others are at most FR_MAX_CAPACITY. */
#define FR_INFINITE_CAPACITY (INT64_C(1) << 62)
#define FR_MAX_CAPACITY (INT64_C(1) << 36)

typedef struct fr_network fr_network;

fr_network *fr_network_new(fr_arena *arena);
int fr_add_vertex(fr_network *net);

/* Costs that much if `from` ends on the source's side and `to` on the sink's. */
void fr_add_edge(fr_network *net, int from, int to, int64_t cost);

/* By vertex: whether it is on the sink's side. A vertex that could be on either is. */
const bool *fr_min_cut(fr_network *net);

#endif
