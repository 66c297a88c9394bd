/* Checks a graph's invariants, so that a faulty pass is caught where it runs. */
#ifndef FR_IR_VERIFY_H
#define FR_IR_VERIFY_H

#include "ir/graph.h"

/* Verifies that every value and symbol is defined once and is in scope where it is used, and that
 * each node passes its operator's `infer` and has the types that it gives. A violation is
 * FR_E_INTERNAL. Takes linear time. */
fr_status fr_verify(const fr_graph *g, fr_error *err);

#endif
