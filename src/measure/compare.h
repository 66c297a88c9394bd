/* How far compiled code is from the reference evaluator. */
#ifndef FR_MEASURE_COMPARE_H
#define FR_MEASURE_COMPARE_H

#include "ferrule/runtime.h"

/* In the L2 norm. It is infinite unless the types and shapes agree, and the NaNs and infinities,
 * and all that is not a float. */
double fr_relative_error(const fr_array *got, const fr_array *expected);

/* The same, but integers and booleans are measured as floats are. */
double fr_relative_distance(const fr_array *got, const fr_array *expected);

#endif
