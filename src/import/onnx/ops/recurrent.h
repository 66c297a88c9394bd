/* What the recurrent operators share with their quantised form. */
#ifndef FR_IMPORT_ONNX_OPS_RECURRENT_H
#define FR_IMPORT_ONNX_OPS_RECURRENT_H

#include "import/onnx/node.h"
#include "ops/recurrent.h"

/* Imports a node with the standard's operands, but for the two weights, which are given as
 * ops/recurrent.h lays them out. */
void fr_onnx_recurrent(fr_onnx_node *n, fr_cell cell, fr_val w, fr_val r);

#endif
