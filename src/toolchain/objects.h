/* Keeps the kernels' object files from one build to the next, so that a trial compiles only the
 * kernels that are new in it. */
#ifndef FR_TOOLCHAIN_OBJECTS_H
#define FR_TOOLCHAIN_OBJECTS_H

#include "toolchain/units.h"

typedef struct fr_objects fr_objects;

/* The files go into the folder, and are never removed. */
fr_objects *fr_objects_new(fr_arena *arena, const char *folder);

fr_splitter fr_objects_splitter(fr_objects *objects);

/* Says that the program that was last split has been built, so that its objects exist. */
void fr_objects_keep(fr_objects *objects);

#endif
