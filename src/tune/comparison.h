/* Checks a tuned artifact's outputs, and times it against the untuned one. Both run in a child
 * process with a time limit, so a kernel that crashes or hangs cannot end the search.
 *
 * Kernels are timed in place, as steps of the whole model. Their weights are thus as cold in the
 * cache, and their inputs as warm, as in a real run; and one comparison times a candidate for every
 * search space at once. */
#ifndef FR_TUNE_COMPARISON_H
#define FR_TUNE_COMPARISON_H

#include "tune/space.h"

typedef struct fr_comparison {
    const char *untuned, *tuned; /* the artifacts' paths */
    const fr_test_data *data;
    int threads;
    int spaces; /* how many search spaces to time; with 0, only the whole model is timed */
    fr_timer_budget budget;
    double timeout;         /* in seconds, or 0 for none */
    fr_precision precision; /* sets the tolerance of the outputs */
} fr_comparison;

typedef struct fr_comparison_result {
    /* The untuned model itself misses the expected outputs, as when it magnifies rounding or draws
     * random numbers. The tuned model was then checked against the untuned one instead. */
    bool untuned_differs;
    fr_paired_time whole, spaces[];
} fr_comparison_result;

fr_comparison_result *fr_new_comparison_result(fr_arena *arena, int spaces);

/* Fails if the tuned artifact is wrong, crashes or times out. */
fr_status fr_compare_artifacts(fr_arena *arena, const fr_comparison *c,
                               fr_comparison_result **result, fr_error *err);

/* Checks that `tuned` gives the expected outputs, and times nothing. */
fr_status fr_check_artifact(fr_arena *arena, const fr_comparison *c, fr_error *err);

#endif
