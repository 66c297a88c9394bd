/* The nodes that the user keeps on the CPU. They are recognised by their origins, which survive
 * rewrites. */
#ifndef FR_PASSES_KEEP_ON_CPU_H
#define FR_PASSES_KEEP_ON_CPU_H

#include "passes/passes.h"

bool fr_is_kept_on_cpu(const fr_pass_context *context, const fr_node *n);

#endif
