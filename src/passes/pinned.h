/* The nodes that the user keeps on the CPU. They are known by their origins, which rewrites keep.
 */
#ifndef FR_PASSES_PINNED_H
#define FR_PASSES_PINNED_H

#include "strategy/device.h"

bool fr_is_pinned(const fr_device_target *device, const fr_node *n);

#endif
