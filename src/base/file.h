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

/* Allocates an int, set to -1. A descriptor stored in it is closed when the arena is freed. */
int *fr_descriptor_slot(fr_arena *arena);

/* Whether two paths name the same file. False unless both exist. */
bool fr_same_file(const char *a, const char *b);

#endif
