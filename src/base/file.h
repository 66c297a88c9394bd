/* Reading files. */
#ifndef FR_BASE_FILE_H
#define FR_BASE_FILE_H

#include "base/arena.h"

typedef struct fr_bytes {
    const uint8_t *data;
    size_t size;
} fr_bytes;

/* Maps a regular file, read-only, for as long as the arena lives. */
fr_status fr_map_file(fr_arena *arena, const char *path, fr_bytes *bytes, fr_error *err);

#endif
