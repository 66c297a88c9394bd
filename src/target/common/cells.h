/* Recurrent layers, as the operands and parameters of a kernel. */
#ifndef FR_TARGET_COMMON_CELLS_H
#define FR_TARGET_COMMON_CELLS_H

#include "ops/recurrent.h"
#include "strategy/kernel.h"
#include "strategy/strategy.h"

/* 0 for a layer that the kernels take. */
double fr_recurrent_cost(const fr_lowering *l, const fr_node *n);

/* The lengths, and the first states H and C, each with a _START and _STEP_0 to 2; also HAS_LENGTHS
 * and HAS_RESET_BIAS. */
void fr_state_operands(fr_kernel *k, const fr_node *n);

/* GATES, LSTM, BACKWARD, LINEAR_BEFORE_RESET, and the activations F(x), G(x) and H(x). */
void fr_cell_parameters(fr_kernel *k, const fr_recurrent_attrs *attrs);

#endif
