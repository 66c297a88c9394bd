/* Writes an ONNX model of a single operator, so that a benchmark goes through the same importer and
 * passes as a user's model. For `Conv` with the operands `1x8x9x9,4x8x3x3`, that is
 *
 *   y = Conv(x0, x1)      x0 is fed at each run; x1 is a weight, and so is pinned to a constant */
#ifndef FR_OPBENCH_ONE_NODE_H
#define FR_OPBENCH_ONE_NODE_H

#include "driver/request.h"
#include "measure/result.h"

/* Sets the request's model, and adds a pin to its options for each operand that is a constant. The
 * other operands are appended to `inputs`. */
fr_status fr_write_one_node(fr_arena *arena, const fr_op_benchmark *benchmark, fr_request *request,
                            fr_arrays *inputs, fr_error *err);

#endif
