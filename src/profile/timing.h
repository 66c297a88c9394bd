/* Timing runs, and their steps. */
#ifndef FR_PROFILE_TIMING_H
#define FR_PROFILE_TIMING_H

#include "measure/result.h"

/* A context, and what to run it on. */
typedef struct fr_timed_run {
    fr_context *context;
    const fr_array *inputs;
    int input_count;
} fr_timed_run;

/* A profile without the peak. It lives in `arena`. */
fr_status fr_time_steps(fr_arena *arena, fr_timed_run subject, fr_effort effort, fr_report *report,
                        fr_error *err);

#endif
