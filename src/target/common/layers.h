/* Softmax, layer norm, GELU and attention, as the operands and parameters of a kernel. */
#ifndef FR_TARGET_COMMON_LAYERS_H
#define FR_TARGET_COMMON_LAYERS_H

#include "ops/addressing.h"
#include "ops/layers.h"
#include "strategy/kernel.h"
#include "strategy/strategy.h"

/* 0 for a node that the kernels take. */
double fr_float32_cost(const fr_lowering *l, const fr_node *n);
double fr_softmax_cost(const fr_lowering *l, const fr_node *n);
double fr_gelu_cost(const fr_lowering *l, const fr_node *n);

/* A kernel that reads and streams ROWS rows of COLUMNS; with LOG for a softmax, and EPSILON and RMS
 * for a layer norm. */
fr_kernel fr_begin_rows(fr_builder *b, const fr_node *n, const fr_template *source);

/* An operand of [batch, heads, rows, columns]: NAME_OFFSET, and NAME_BATCH_STEP, _HEAD_STEP,
 * _ROW_STEP and _COLUMN_STEP. */
void fr_heads_operand(fr_kernel *k, const char *name, fr_located at);

/* Gives the kernel the node's sizes and attributes, and adds it. It streams [BATCHES, QUERIES,
 * HEADS, VALUE_WIDTH]; what is returned has the node's order of axes. */
fr_val fr_end_attention(fr_kernel *k, const fr_node *n);

#endif
