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

/* The same in two steps. The descriptor is closed with its arena; `path` is then for messages. */
fr_status fr_open_file(fr_arena *arena, const char *path, int *fd, fr_error *err);
fr_status fr_map_descriptor(fr_arena *arena, int fd, const char *path, fr_bytes *bytes,
                            fr_error *err);

/* A place for a descriptor, -1 at first, which is closed with the arena. */
int *fr_descriptor_slot(fr_arena *arena);

/* False unless both exist. */
bool fr_same_file(const char *a, const char *b);

#endif
