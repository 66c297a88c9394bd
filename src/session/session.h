/* Turns an imported model into a runnable one: a single program if that serves all inputs, and
 * otherwise a dispatcher, which picks a variant for each run and compiles it on demand. */
#ifndef FR_SESSION_SESSION_H
#define FR_SESSION_SESSION_H

#include "session/recent.h"
#include "session/source.h"

/* The `state` of a dispatcher: a model that has no code of its own, and picks a variant. */
typedef struct fr_session {
    fr_arena *arena; /* holds this structure and the source */
    fr_source source;
    fr_recent variants;
    atomic_int compiler; /* a lock: the ID of the process that is compiling a variant, or 0 */
} fr_session;

/* Opens a model. `source->request.model` must hold the bytes of its file. */
fr_status fr_open_source(fr_arena *arena, fr_source *source, fr_model **model, fr_error *err);

#endif
