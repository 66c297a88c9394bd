/* Compares the speed of models on a machine whose own speed drifts.
 *
 * The models take turns, in rounds. A model's time in each round is divided by the baseline's in
 * the same round, so that a drift cancels, and the result is the median of those ratios:
 *
 *   baseline   10    12    20    20    10     the machine is busy in the third and fourth rounds
 *   other       9    11    18    18    30     and pauses in the last
 *   ratio      0.90  0.92  0.90  0.90  3.00   => 0.90, where the medians' ratio would be 1.5 */
#ifndef FR_MEASURE_PAIRED_TIMER_H
#define FR_MEASURE_PAIRED_TIMER_H

#include "base/arena.h"
#include "ferrule/runtime.h"

enum { FR_MAX_TIMING_ROUNDS = 200 };

/* The seconds that something takes in one run of its model, as measured in each round. */
typedef struct fr_round_times {
    int count;
    double at[FR_MAX_TIMING_ROUNDS];
} fr_round_times;

typedef struct fr_timed_model {
    fr_context *context; /* it has run on these inputs already */
    const fr_array *inputs;
    int input_count;

    /* Steps are timed in groups that the caller defines. Without groups, the runs are not profiled,
     * which spares short steps the cost of reading the clock. */
    int group_count;
    const int *group_of_step; /* -1 for a step that is in no group */

    fr_round_times *groups, *whole; /* the results */
} fr_timed_model;

typedef struct fr_timer_budget {
    int min_rounds;    /* at least 1 */
    double seconds;    /* for all models together; further rounds start until it is spent */
    int runs_per_turn; /* 0 chooses by the length of a run */
} fr_timer_budget;

/* Runs the models in turns, and sets their results, which live in the arena. */
fr_status fr_time_in_turns(fr_arena *arena, fr_timed_model *models, int count,
                           fr_timer_budget budget, fr_error *err);

double fr_median_time(const fr_round_times *times);

typedef struct fr_paired_time {
    double baseline;  /* the baseline's median, in seconds */
    double log_ratio; /* the median of ln(other / baseline): negative if the other is faster */
    double noise;     /* the standard error of `log_ratio` */
} fr_paired_time;

/* The result is all zero if either time is 0 in some round, as for a branch that is not taken. */
fr_paired_time fr_compare_times(const fr_round_times *baseline, const fr_round_times *other);

#endif
