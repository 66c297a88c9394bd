#include "measure/result.h"

#include "driver/request.h"

/* It stands just before a result. */
typedef union header {
    fr_arena *arena;
    max_align_t alignment;
} header;

static fr_arena *arena_of(const void *result) { return ((const header *)result - 1)->arena; }

void *fr_analysis_new(fr_arena *parent, size_t size, fr_arena **own) {
    *own = fr_arena_child(parent);
    header *start = fr_alloc(*own, 1, sizeof(header) + size);
    start->arena = *own;
    return start + 1;
}

void *fr_hand_over(void *result) {
    fr_arena_detach(arena_of(result));
    return result;
}

void fr_analysis_free(const void *result) {
    if (result) fr_arena_release(arena_of(result));
}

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

fr_array fr_without_data(fr_arena *arena, const fr_array *array) {
    return fr_copy_array(arena, &(fr_array){array->name, array->dtype, array->rank, array->shape});
}
