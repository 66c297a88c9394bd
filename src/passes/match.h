/* Small matchers that the recognising passes share. */
#ifndef FR_PASSES_MATCH_H
#define FR_PASSES_MATCH_H

#include "ops/table.h"

/* `v` without the multiplications and divisions by literal scalars around it, whose product goes
 * into `*factor`. */
fr_val fr_strip_scale(fr_val v, double *factor);

/* The x of x + c, for a literal scalar c; or NULL. */
fr_val fr_match_shift(fr_val v, double *c);

/* Exporters round their constants to float32, and sometimes to fewer digits. A float64 result would
 * show the difference, so this is not for those. */
bool fr_is_about(double value, double exact);

#endif
