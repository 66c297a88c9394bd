/* What the attention operators of all domains share. */
#ifndef FR_IMPORT_ONNX_OPS_ATTENTION_H
#define FR_IMPORT_ONNX_OPS_ATTENTION_H

#include "import/onnx/node.h"
#include "ops/attention.h"

/* The attribute `scale`; if it is absent or 0, one over the root of the width of q's heads. */
double fr_onnx_attention_scale(fr_onnx_node *n, fr_val q);

/* Puts the tokens of `past`, which may be NULL, before those of x[batch, heads, tokens, width]. */
fr_val fr_onnx_after_past(fr_builder *b, fr_val past, fr_val x);

/* The rest of a com.microsoft Attention or QAttention, from the projected queries, keys and values
 * side by side. The last three may be NULL. */
void fr_onnx_packed_attention(fr_onnx_node *n, fr_val packed, fr_val mask, fr_val past,
                              fr_val bias);

#endif
