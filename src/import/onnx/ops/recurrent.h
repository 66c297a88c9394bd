/* What the recurrent operators share with their quantised form. */
#ifndef FR_IMPORT_ONNX_OPS_RECURRENT_H
#define FR_IMPORT_ONNX_OPS_RECURRENT_H

#include "import/onnx/node.h"
#include "ops/recurrent.h"

/* Imports an RNN, GRU or LSTM from the standard operands, except that the caller gives the two
 * weights, in the layout of ops/recurrent.h. */
void fr_onnx_recurrent(fr_onnx_node *n, fr_cell cell, fr_val w, fr_val r);

#endif
