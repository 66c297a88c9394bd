/* Trying and checking plans: what passes is noted, and what fails is traced to its candidate.
 * Everything that is learnt goes into the records at once. */
#ifndef FR_TUNE_TRIALS_H
#define FR_TUNE_TRIALS_H

#include "tune/trial_runner.h"

typedef struct fr_trials {
    fr_trial_runner *runner;
    const char *records; /* their path */
    fr_tune_options *options;
    fr_tune_report *report; /* whose counts of candidates are kept up */
} fr_trials;

/* On the workers, if there are any, which get `seconds`; otherwise here, one after another. */
fr_status fr_try_plans(fr_arena *arena, fr_trials *t, const fr_plan *plans, int count,
                       double seconds, fr_error *err);

/* Each of the plan's candidates ends up checked against the reference evaluator, or rejected. */
fr_status fr_check_candidates(fr_arena *arena, fr_trials *t, fr_plan plan, fr_error *err);

#endif
