/* Which side of a split graph holds each value: the host or the device. A node runs where its
 * results are. */
#ifndef FR_PASSES_PLACEMENT_H
#define FR_PASSES_PLACEMENT_H

#include "passes/passes.h"
#include "strategy/device.h"

/* Whether the target's device can run the node, and the user lets it. */
bool fr_device_runs(const fr_pass_context *context, const fr_node *n);

/* Sets `on_device` for every value, before or after lowering. */
void fr_choose_placement(fr_graph *g, const fr_pass_context *context);

/* Adds a copy wherever a value is needed on the other side. */
fr_status fr_insert_copies(fr_graph *g, fr_error *err);

/* Constants and sizes are on neither side. */
static inline bool fr_is_placed(fr_val v) { return v && !v->constant && v->kind != FR_SIZES; }

/* The value on whose side an operand must be, or NULL for the host. */
fr_val fr_operand_receiver(const fr_node *n, int operand);

/* The same for a result of one of the node's blocks. With no node, the block is the graph's. */
fr_val fr_result_receiver(const fr_node *n, int result);

#endif
