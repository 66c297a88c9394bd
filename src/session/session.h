/* Any model to something that runs: one program if that serves all inputs, and otherwise a model
 * that picks a variant for each run, compiling it if need be. */
#ifndef FR_SESSION_SESSION_H
#define FR_SESSION_SESSION_H

#include "session/source.h"

/* The source's request has its bytes. */
fr_status fr_open_source(fr_arena *arena, fr_source *source, fr_model **model, fr_error *err);

#endif
