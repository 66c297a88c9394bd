/* What the attention operators of all domains share. */
#ifndef FR_IMPORT_ONNX_OPS_ATTENTION_H
#define FR_IMPORT_ONNX_OPS_ATTENTION_H

#include "import/onnx/node.h"
#include "ops/attention.h"

/* The attribute `scale` or, if it is absent or 0, 1 / sqrt(the width of q's heads). */
double fr_onnx_attention_scale(fr_onnx_node *n, fr_val q);

/* Gives an operand the shape [batch, heads, tokens, width]. One of rank 3 has its heads packed in
 * its last axis, and the attribute named `heads` counts them. */
fr_val fr_onnx_with_heads(fr_onnx_node *n, fr_val x, const char *heads);

/* Puts the tokens of `past`, which may be NULL, before those of x[batch, heads, tokens, width]. */
fr_val fr_onnx_after_past(fr_builder *b, fr_val past, fr_val x);

/* Finishes importing a com.microsoft Attention or QAttention. `packed` holds the projected queries,
 * keys and values along its last axis. The other operands may be NULL. */
void fr_onnx_packed_attention(fr_onnx_node *n, fr_val packed, fr_val mask, fr_val past, fr_val bias,
                              fr_val past_length);

#endif
