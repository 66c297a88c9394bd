/* Measures how far a compiled model's result is from the reference evaluator's. */
#ifndef FR_MEASURE_COMPARE_H
#define FR_MEASURE_COMPARE_H

#include "ferrule/runtime.h"

/* |got - expected| / |expected| in the L2 norm, or the absolute error if `expected` is all zero. It
 * is infinite if the types or shapes differ, if a NaN or an infinity is not matched, or if arrays
 * that are not floats differ at all. */
double fr_relative_error(const fr_array *got, const fr_array *expected);

/* The same, but integers and booleans are compared as numbers, so a small difference is a small
 * error. */
double fr_relative_distance(const fr_array *got, const fr_array *expected);

#endif
