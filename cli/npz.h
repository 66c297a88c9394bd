/* NumPy's .npz format: a zip archive with a .npy file for each name. */
#ifndef FR_CLI_NPZ_H
#define FR_CLI_NPZ_H

#include "base/file.h"

typedef struct npz_member {
    const char *name; /* without ".npy" */
    fr_bytes bytes;
} npz_member;

typedef FR_LIST(npz_member) npz_members;

fr_status npz_read(fr_arena *arena, const char *path, npz_members *members, fr_error *err);

/* The same for a file in memory. `path` is for messages. */
fr_status npz_parse(fr_arena *arena, fr_bytes file, const char *path, npz_members *members,
                    fr_error *err);

fr_status npz_write(fr_arena *arena, const char *path, npz_members members, fr_error *err);

#endif
