/* A checksum at the end of a file, which seldom has to be tested.
 *
 * A file that has passed is marked, in the nanoseconds of its modification time, with a number that
 * follows from its inode, its size and this boot of the machine. Writing to it, copying it or
 * losing power all undo that, and the next look reads it whole. So nothing has to be synced to the
 * disk. Small files are always read, as are those whose file system cannot keep the mark. */
#ifndef FR_CACHE_CHECKSUM_H
#define FR_CACHE_CHECKSUM_H

#include "base/arena.h"

enum { FR_CHECKSUM_SIZE = 16, FR_ALWAYS_TESTED = 4 << 20 };

/* Appends the checksum. Returns 0, or an errno. */
int fr_append_checksum(fr_arena *arena, int fd);

bool fr_checksum_matches(fr_arena *arena, int fd);

#endif
