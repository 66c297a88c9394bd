/* What the CPU's and the GPU's strategies for recurrent layers share. */
#ifndef FR_TARGET_COMMON_CELLS_H
#define FR_TARGET_COMMON_CELLS_H

#include "ops/recurrent.h"
#include "strategy/kernel.h"
#include "strategy/strategy.h"

/* 0 if the kernels support the layer, and otherwise FR_DOES_NOT_APPLY. */
double fr_recurrent_cost(const fr_lowering *l, const fr_node *n);

/* Adds the operands LENGTHS, INITIAL_H and INITIAL_C, and the parameters HAS_LENGTHS and
 * HAS_RESET_BIAS. Each initial state also gets an _OFFSET, a _DIRECTION_STEP, a _BATCH_STEP and a
 * _UNIT_STEP. */
void fr_state_operands(fr_kernel *k, const fr_node *n);

/* Adds the results FINAL_H and, for an LSTM, FINAL_C. */
void fr_final_states(fr_kernel *k, const fr_node *n);

/* Adds the parameters GATES, LSTM, BACKWARD and LINEAR_BEFORE_RESET, and the activations F(x), G(x)
 * and H(x). */
void fr_cell_parameters(fr_kernel *k, const fr_recurrent_attrs *attrs);

#endif
