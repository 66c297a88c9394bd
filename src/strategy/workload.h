/* A workload describes a heavy node in a form that is the same in any model, and so can be the key
 * of a tuning record:
 *
 *   matmul f32[n0, 384], const f32[384, 1536] : f32[n0, 1536]
 *
 * It lists the operator, operands, attributes and results. An operand that is a strided view is
 * followed by `by` and its strides. Sizes that are not constant are named n0, n1, ... in order of
 * appearance. */
#ifndef FR_STRATEGY_WORKLOAD_H
#define FR_STRATEGY_WORKLOAD_H

#include "ir/op.h"

typedef struct fr_workload {
    const char *text;
    fr_dims open; /* the graph's sizes that n0, n1, ... stand for */
} fr_workload;

fr_workload fr_workload_of(fr_arena *arena, const fr_node *n);

#endif
