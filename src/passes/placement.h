/* Placement: whether each value lives on the host or on the device. A node runs where its results
 * live. */
#ifndef FR_PASSES_PLACEMENT_H
#define FR_PASSES_PLACEMENT_H

#include "passes/passes.h"
#include "strategy/device.h"

/* Whether the target's device can run the node, and the user lets it. */
bool fr_device_runs(const fr_pass_context *context, const fr_node *n);

/* Sets `on_device` for every value, before or after lowering. */
void fr_choose_placement(fr_graph *g, const fr_pass_context *context);

/* Adds an upload or a download wherever a value is used away from its location. */
fr_status fr_insert_copies(fr_graph *g, fr_error *err);

/* Whether a value has a location. Constants and sizes have none: they are made wherever they are
 * used. */
static inline bool fr_is_placed(fr_val v) { return v && !v->constant && v->kind != FR_SIZES; }

/* The value whose location an operand must share, or NULL if the operand must be on the host. */
fr_val fr_operand_receiver(const fr_node *n, int operand);

/* The value whose location a result of one of the node's blocks must share, or NULL for the host. A
 * NULL node stands for the graph's own block. */
fr_val fr_result_receiver(const fr_node *n, int result);

#endif
