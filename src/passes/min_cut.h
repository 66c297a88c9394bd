/* The minimum cut of a flow network: the cheapest way to divide its vertices between the source's
 * set and the sink's. */
#ifndef FR_PASSES_MIN_CUT_H
#define FR_PASSES_MIN_CUT_H

#include <stdint.h>

#include "base/arena.h"

/* The two vertices that every network starts with. */
enum { FR_SOURCE, FR_SINK };

/* FR_INFINITE_CAPACITY is for an edge that must not be cut. Other capacities are at most
 * FR_MAX_CAPACITY, so that their sums stay below it. */
#define FR_INFINITE_CAPACITY (INT64_C(1) << 62)
#define FR_MAX_CAPACITY (INT64_C(1) << 36)

typedef struct fr_network fr_network;

fr_network *fr_network_new(fr_arena *arena);
int fr_add_vertex(fr_network *net);

/* The edge costs `capacity` if `from` ends in the source's set and `to` in the sink's. */
void fr_add_edge(fr_network *net, int from, int to, int64_t capacity);

/* For each vertex, whether it is in the sink's set. Where several cuts are equally cheap, the one
 * with the largest sink set is returned. */
const bool *fr_min_cut(fr_network *net);

#endif
