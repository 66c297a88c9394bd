/* Small matchers that the recognising passes share. */
#ifndef FR_PASSES_MATCH_H
#define FR_PASSES_MATCH_H

#include "ops/table.h"

/* Skips the multiplications and divisions by literal scalars that produce `v`, and returns their
 * operand. `*factor` is multiplied by what was skipped. */
fr_val fr_strip_scale(fr_val v, double *factor);

/* If `v` is x + c for a literal scalar c, returns x and sets `*c`; otherwise NULL. */
fr_val fr_match_shift(fr_val v, double *c);

/* Whether `value` is within a relative 1e-6 of `exact`. Exporters round their constants to float32,
 * and sometimes to fewer digits. Do not use it for float64 results, which would show the
 * difference. */
bool fr_is_about(double value, double exact);

#endif
