/* What the CPU's and the GPU's strategies for recurrent layers share. */
#ifndef FR_TARGET_COMMON_CELLS_H
#define FR_TARGET_COMMON_CELLS_H

#include "ops/recurrent.h"
#include "strategy/kernel.h"
#include "strategy/strategy.h"

/* 0 if the kernels support the layer, and otherwise FR_DOES_NOT_APPLY. */
double fr_recurrent_cost(const fr_lowering *l, const fr_node *n);

/* The lengths, and the first states H and C, each with a _START and _STEP_0 to 2; also HAS_LENGTHS
 * and HAS_RESET_BIAS. */
void fr_state_operands(fr_kernel *k, const fr_node *n);

/* Adds the parameters GATES, LSTM, BACKWARD and LINEAR_BEFORE_RESET, and the activations F(x), G(x)
 * and H(x). */
void fr_cell_parameters(fr_kernel *k, const fr_recurrent_attrs *attrs);

#endif
