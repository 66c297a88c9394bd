#include "measure/result.h"

#include "driver/request.h"

/* Stored just before a result, so that the result's address leads to its arena. */
typedef union header {
    fr_arena *arena;
    max_align_t alignment;
} header;

static fr_arena *arena_of(const void *result) { return ((const header *)result - 1)->arena; }

void *fr_analysis_new(fr_arena *parent, size_t size, fr_arena **result_arena) {
    *result_arena = fr_arena_child(parent);
    header *start = fr_alloc(*result_arena, 1, sizeof(header) + size);
    start->arena = *result_arena;
    return start + 1;
}

void *fr_analysis_detach(void *result) {
    fr_arena_detach(arena_of(result));
    return result;
}

void fr_analysis_free(const void *result) {
    if (result) fr_arena_release(arena_of(result));
}

fr_array fr_without_data(fr_arena *arena, const fr_array *array) {
    return fr_copy_array(arena, &(fr_array){array->name, array->dtype, array->rank, array->shape});
}
