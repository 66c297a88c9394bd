/* Temporary files and folders that a killed process cannot leave behind for good. Their maker holds
 * a lock on each, which the system drops when it dies; the next maker removes those that have none.
 */
#ifndef FR_BASE_TEMPFILE_H
#define FR_BASE_TEMPFILE_H

#include <sys/types.h>

#include "base/arena.h"

/* A path in that folder which is not in use. */
char *fr_temporary_name(fr_arena *arena, const char *folder);

/* Makes a locked file there, or with S_IFDIR in `mode` a folder. Returns its descriptor, or -1 with
 * errno set. Sweeps the folder that it lies in. */
int fr_make_temporary(fr_arena *arena, const char *folder, mode_t mode, char **path);

/* Removes a file, or a folder with its files. */
void fr_remove_temporary(const char *path);

/* Removes what this user's dead processes on this host have left in a folder. */
void fr_sweep_temporaries(fr_arena *arena, const char *folder);

#endif
