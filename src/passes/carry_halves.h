/* Gives a model's 16-bit floats their meaning: they are carried in float32 from node to node, as
 * ONNX Runtime carries them. This is the last step of an import, not an optimisation, so the
 * evaluator and generated code both see its result. */
#ifndef FR_PASSES_CARRY_HALVES_H
#define FR_PASSES_CARRY_HALVES_H

#include "ir/graph.h"

/* `g` was built with `carries_halves` set, which this clears. */
fr_status fr_carry_halves(fr_graph *g, fr_error *err);

#endif
