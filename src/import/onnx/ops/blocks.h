/* What the operators with weights in blocks share. */
#ifndef FR_IMPORT_ONNX_OPS_BLOCKS_H
#define FR_IMPORT_ONNX_OPS_BLOCKS_H

#include "import/onnx/node.h"
#include "ops/coded.h"

/* An attribute that must be a positive size; 1 if the build fails. */
int fr_onnx_block_attribute(fr_onnx_node *n, const char *name, int64_t fallback);

fr_weight_format fr_onnx_integer_format(fr_onnx_node *n, int64_t bits);

/* Unpacks `bytes`, of any shape, to codes of `shape`. Each row holds `stored` codes, low bits
 * first, and starts on a byte. `what` names them in the plural. */
fr_val fr_onnx_packed_rows(fr_builder *b, fr_val bytes, const char *what, int bits, fr_shape shape,
                           fr_dim stored);

#endif
