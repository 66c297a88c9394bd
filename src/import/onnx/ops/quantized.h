/* What the quantised operators of all domains share. A scale or zero here is as the file has it. */
#ifndef FR_IMPORT_ONNX_OPS_QUANTIZED_H
#define FR_IMPORT_ONNX_OPS_QUANTIZED_H

#include "import/onnx/node.h"
#include "ops/quantized.h"

/* Operands `first` to first + 2: a tensor, its scale and its zero. */
fr_quantized fr_onnx_quantized(const fr_onnx_node *n, int first);

/* NumPy's matmul of x and y minus their zero points, as int32. `*scale` gets the product of their
 * scales, which may be NULL. A vector of scales or zero points applies to the rows of x, or to the
 * columns of y. */
fr_val fr_onnx_integer_matmul(fr_builder *b, fr_quantized x, fr_quantized y, fr_val *scale);

/* Requantises int32 sums, whose scale is `unit`, to `scale` and `zero`, rounding once. */
fr_val fr_onnx_requantize(fr_builder *b, fr_val sums, fr_val unit, fr_val scale, fr_val zero);

void fr_onnx_quantize_linear(fr_onnx_node *n);
void fr_onnx_dequantize_linear(fr_onnx_node *n);

#endif
