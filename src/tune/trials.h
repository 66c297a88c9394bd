/* Runs trials and checks of configurations, and stores what they show, both in the candidates and
 * at once in the file of records. A configuration that fails is bisected to find the candidate at
 * fault:
 *
 *   {a, b, c, d} crashes;  {a, c} passes;  {b, d} crashes;  {b} passes;  {d} crashes => reject d */
#ifndef FR_TUNE_TRIALS_H
#define FR_TUNE_TRIALS_H

#include "tune/trial_runner.h"

typedef struct fr_trials {
    fr_trial_runner *runner;
    const char *records; /* the file's path */
    fr_tune_options *options;
    fr_tune_report *report; /* its counts of tried and rejected candidates are updated */
} fr_trials;

/* Runs a trial of each configuration: on the workers, which may take `seconds`, or if there are
 * none, in turn on this machine. */
fr_status fr_run_trials(fr_arena *arena, fr_trials *t, const fr_config *configs, int count,
                        double seconds, fr_error *err);

/* Checks each candidate alone (tune/check.h). Afterwards it is either `checked` or rejected. */
fr_status fr_check_candidates(fr_arena *arena, fr_trials *t, fr_config config, fr_error *err);

#endif
