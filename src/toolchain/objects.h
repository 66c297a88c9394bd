/* Keeps the kernels' object files from one build to the next, so that a tuning trial compiles only
 * the kernels that are new in it. */
#ifndef FR_TOOLCHAIN_OBJECTS_H
#define FR_TOOLCHAIN_OBJECTS_H

#include "toolchain/units.h"

typedef struct fr_objects fr_objects;

/* The object files go into `folder`, and the caller must remove them. */
fr_objects *fr_objects_new(fr_arena *arena, const char *folder);

fr_splitter fr_objects_splitter(fr_objects *objects);

/* Call this once the last program that was split has been built: it marks its objects as
 * reusable. */
void fr_objects_keep(fr_objects *objects);

#endif
