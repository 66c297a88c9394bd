/* Elapsed time, for progress lines and time budgets. */
#ifndef FR_BASE_CLOCK_H
#define FR_BASE_CLOCK_H

#include "runtime/os/clock.h"

/* The monotonic clock: only differences have a meaning. */
static inline double fr_seconds(void) { return 1e-9 * (double)fr_nanoseconds(); }

#endif
