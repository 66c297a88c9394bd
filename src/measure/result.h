/* Memory for the results of ferrule/analyze.h. A result owns an arena with all that it points to,
 * which fr_analysis_free releases. Until it is detached, that arena belongs to the call's own, so a
 * failure frees it:
 *
 *   fr_report *report = fr_analysis_new(arena, sizeof *report, &result_arena);
 *   FR_TRY(fill(result_arena, report, err));
 *   *out = fr_analysis_detach(report); */
#ifndef FR_MEASURE_RESULT_H
#define FR_MEASURE_RESULT_H

#include "base/handles.h"
#include "ferrule/analyze.h"

/* A zeroed result of `size` bytes, in a new child of `parent`. */
void *fr_analysis_new(fr_arena *parent, size_t size, fr_arena **result_arena);

/* Lets the result outlive the parent, and returns it. Nothing more may be allocated in its arena.
 */
void *fr_analysis_detach(void *result);

/* A copy of the array's name, type and shape. */
fr_array fr_without_data(fr_arena *arena, const fr_array *array);

#endif
