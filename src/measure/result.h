/* Results that the caller frees with fr_analysis_free, and resources that an arena frees. */
#ifndef FR_MEASURE_RESULT_H
#define FR_MEASURE_RESULT_H

#include "base/arena.h"
#include "ferrule/analyze.h"

/* Zeroed memory in a child of `parent`, which is for all that the result points to. */
void *fr_analysis_new(fr_arena *parent, size_t size, fr_arena **own);

/* Lets it outlive its parent, and returns it. Nothing more may be allocated in its arena. */
void *fr_hand_over(void *result);

void fr_free_model_with(fr_arena *arena, fr_model *model);

/* A context that is freed with the arena. */
fr_status fr_context_in(fr_arena *arena, const fr_model *model, int threads, fr_context **context,
                        fr_error *err);

/* A copy of the name, type and shape. */
fr_array fr_without_data(fr_arena *arena, const fr_array *array);

#endif
