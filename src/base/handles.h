/* Gives handles of the public API to an arena, so that no error path has to free them. */
#ifndef FR_BASE_HANDLES_H
#define FR_BASE_HANDLES_H

#include "base/arena.h"
#include "ferrule/runtime.h"

/* Frees the model, which may be NULL, when the arena is freed. */
void fr_free_model_with(fr_arena *arena, fr_model *model);

/* A new context, which is freed with the arena. `threads` is as for fr_context_set_threads. */
fr_status fr_context_in(fr_arena *arena, const fr_model *model, int threads, fr_context **context,
                        fr_error *err);

#endif
