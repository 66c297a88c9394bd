#include "base/handles.h"

static void free_model(void *model) { fr_model_free(model); }
static void free_context(void *context) { fr_context_free(context); }

void fr_free_model_with(fr_arena *arena, fr_model *model) {
    fr_arena_defer(arena, free_model, model);
}

fr_status fr_context_in(fr_arena *arena, const fr_model *model, int threads, fr_context **context,
                        fr_error *err) {
    FR_TRY(fr_context_new(model, context, err));
    fr_arena_defer(arena, free_context, *context);
    fr_context_set_threads(*context, threads);
    return FR_OK;
}
