/* An open model as bytes, from which another process can open it without compiling. */
#ifndef FR_SESSION_SNAPSHOT_H
#define FR_SESSION_SNAPSHOT_H

#include "base/file.h"
#include "ferrule/compile.h"

typedef struct fr_snapshot {
    fr_bytes model;             /* an artifact, if one serves all inputs; or else the source */
    const char *path;           /* where the source's external data is looked for; or NULL */
    FR_LIST(fr_bytes) variants; /* those of the source so far */
} fr_snapshot;

/* The snapshot lasts as long as the arena and the model. */
fr_status fr_take_snapshot(fr_arena *arena, const fr_model *model, fr_snapshot *snapshot,
                           fr_error *err);

/* The options are those that the model was opened with. The snapshot may be freed at once. */
fr_status fr_open_snapshot(const fr_snapshot *snapshot, const fr_options *options, fr_model **model,
                           fr_error *err);

#endif
