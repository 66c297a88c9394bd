/* Sizes as C expressions of the host program. Symbol n is the variable `sn`, and every other size
 * is computed once, into a constant. Sums and products saturate, so that a size that overflows is
 * refused, not wrapped. */
#ifndef FR_CODEGEN_HOST_SIZES_H
#define FR_CODEGEN_HOST_SIZES_H

#include "codegen/host/function.h"

/* A size that is known on entry is computed at the start of the function. Any other is computed by
 * lines that this prints, unless it is still in scope; so call it just before the line that uses
 * it.
 */
const char *fr_host_size(fr_host_function *f, fr_dim size);

/* A compound literal, or "NULL" for no sizes. */
const char *fr_host_sizes(fr_host_function *f, const char *c_type, int count, const fr_dim *sizes);

/* Sizes that use the symbol must be computed again, since it changes here. */
void fr_forget_sizes_of(fr_host_function *f, fr_dim symbol);

/* Likewise for those that were computed in the current block, which ends here. */
void fr_forget_block_sizes(fr_host_function *f);

#endif
