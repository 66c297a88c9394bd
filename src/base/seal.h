/* A checksum at the end of a file, which seldom has to be tested.
 *
 * A file that has passed is marked, in the nanoseconds of its modification time, with a number that
 * follows from its inode, its size and this boot of the machine. Writing to it, copying it or
 * losing power all undo that, and the next look reads it whole. So nothing has to be synced to the
 * disk. Small files are always read, as are those whose file system cannot keep the mark. */
#ifndef FR_BASE_SEAL_H
#define FR_BASE_SEAL_H

#include "base/arena.h"

enum { FR_SEAL_SIZE = 16, FR_ALWAYS_TESTED = 4 << 20 };

/* Appends the checksum. Returns 0, or an errno. */
int fr_seal(fr_arena *arena, int fd);

bool fr_seal_holds(fr_arena *arena, int fd);

#endif
