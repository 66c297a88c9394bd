/* Tells weights that were designed from those that were learnt. Designed ones count, pick or mask,
 * so a result that should be whole, or 0, must be so exactly. */
#ifndef FR_STRATEGY_FILTERS_H
#define FR_STRATEGY_FILTERS_H

#include "ir/tensor.h"

/* Whether any output channel, along `axis`, has weights that are integers, of one sign, or
 * of a few magnitudes. A channel of zeros is exact by any method, and does not count. */
bool fr_has_designed_filter(const fr_tensor *w, int axis);

#endif
