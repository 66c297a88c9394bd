/* Random graphs, for finding the combinations of operators that nobody thought to test. */
#ifndef FR_TESTS_RANDOM_GRAPH_H
#define FR_TESTS_RANDOM_GRAPH_H

#include "ir/graph.h"

enum { RANDOM_GRAPH_LARGEST_SIZE = 19 };

/* The same seed gives the same graph. Its two entry symbols may each be from 1 to the largest size.
 * Its floats stay moderate, and no result turns on how they are rounded. */
fr_graph *random_graph(fr_arena *arena, unsigned seed, int steps);

#endif
