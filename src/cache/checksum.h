/* The trailer of a cache entry, which keeps a damaged entry from being run.
 *
 *     artifact | stamp (the file's inode number and times) | checksum of all before it
 *
 * An entry is synced to the disk before it gets its name, so a crash cannot leave a torn one. A
 * large entry is therefore trusted without reading it, as long as it matches the stamp in its
 * trailer: that is, until it is written to or copied. Any other entry is read whole.
 *
 * An older entry may end in the checksum alone. It is read whole too. */
#ifndef FR_CACHE_CHECKSUM_H
#define FR_CACHE_CHECKSUM_H

#include "base/arena.h"

/* Appends the trailer and syncs the file. Returns 0, or an errno. */
int fr_finish_entry(fr_arena *arena, int fd);

bool fr_entry_is_intact(fr_arena *arena, int fd);

#endif
