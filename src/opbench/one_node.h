/* Writes the ONNX model of a single operator, so that it takes the same way as any user's. */
#ifndef FR_OPBENCH_ONE_NODE_H
#define FR_OPBENCH_ONE_NODE_H

#include "driver/request.h"
#include "measure/result.h"

/* Gives the request its model, and adds pins to its options for the operands that are constants.
 * The others are the inputs. */
fr_status fr_write_one_node(fr_arena *arena, const fr_op_benchmark *benchmark, fr_request *request,
                            fr_arrays *inputs, fr_error *err);

#endif
