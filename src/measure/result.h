/* Results that the caller frees with fr_analysis_free. */
#ifndef FR_MEASURE_RESULT_H
#define FR_MEASURE_RESULT_H

#include "base/handles.h"
#include "ferrule/analyze.h"

/* Zeroed memory in a child of `parent`, which is for all that the result points to. */
void *fr_analysis_new(fr_arena *parent, size_t size, fr_arena **own);

/* Lets it outlive its parent, and returns it. Nothing more may be allocated in its arena. */
void *fr_hand_over(void *result);

/* A copy of the name, type and shape. */
fr_array fr_without_data(fr_arena *arena, const fr_array *array);

#endif
