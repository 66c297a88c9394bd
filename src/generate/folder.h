/* A language model's folder: which files hold the model, and what its configuration says. */
#ifndef FR_GENERATE_FOLDER_H
#define FR_GENERATE_FOLDER_H

#include "base/arena.h"
#include "ferrule/generate.h"

typedef struct fr_folder {
    const char *path;
    const char *decoder, *encoder;                 /* paths; most models have no encoder */
    int64_t vocabulary, context_length, head_size; /* the first and the last may be 0 */
    /* With LongRoPE, all positions are encoded another way once there are more tokens than this.
     * It is 0 for other models. */
    int64_t short_context;
    int32_t start_token;  /* the decoder's, after an encoder */
    int32_t forced_token; /* which follows that; or -1 */
    fr_sampling sampling;
} fr_folder;

/* `path` is as for fr_generator_open. */
fr_status fr_read_folder(fr_arena *arena, const char *path, fr_folder *folder, fr_error *err);

#endif
