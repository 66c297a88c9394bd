/* Any model to something that runs: one program if that serves all inputs, and otherwise a model
 * that picks a variant for each run, compiling it if need be. */
#ifndef FR_SESSION_SESSION_H
#define FR_SESSION_SESSION_H

#include "session/recent.h"
#include "session/source.h"

/* The `state` of a dispatcher: a model that has no code of its own, and picks a variant. */
typedef struct fr_session {
    fr_arena *arena; /* holds this structure and the source */
    fr_source source;
    fr_recent variants;
    atomic_int compiler; /* the process in which a thread is compiling a variant, or 0 */
} fr_session;

/* The source's request has its bytes. */
fr_status fr_open_source(fr_arena *arena, fr_source *source, fr_model **model, fr_error *err);

#endif
