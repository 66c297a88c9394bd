/* What a heavy node asks of a kernel, without anything that ties it to one model:
 *
 *   matmul f32[n0, 384], const f32[384, 1536] : f32[n0, 1536]
 *
 * That is its operator, operands, attributes and results. An operand that is a view has `by` and
 * its strides. Sizes that are not constant are n0, n1, ... in the order in which they appear. */
#ifndef FR_STRATEGY_WORKLOAD_H
#define FR_STRATEGY_WORKLOAD_H

#include "ir/op.h"

typedef struct fr_workload {
    const char *text;
    fr_dims open; /* the graph's sizes that n0, n1, ... stand for */
} fr_workload;

fr_workload fr_workload_of(fr_arena *arena, const fr_node *n);

#endif
