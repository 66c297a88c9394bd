/* Where plans are built, and raced against the untuned model. */
#ifndef FR_TUNE_TRIAL_RUNNER_H
#define FR_TUNE_TRIAL_RUNNER_H

#include "toolchain/objects.h"
#include "tune/race.h"

typedef struct fr_trial_runner {
    fr_workload_model subject;
    fr_spaces spaces;
    fr_sample sample; /* the subject's inputs, with the reference evaluator's outputs */
    fr_objects *objects;
    const char *untuned, *tuned; /* the artifacts' paths */
    bool departs;                /* as in fr_race_result */

    /* What each step took for the untuned model: the measure of limits, and of the time to keep for
     * the last checks. */
    double reference_seconds, build_seconds, race_seconds, run_seconds;
} fr_trial_runner;

/* Imports and surveys the model. The trial runner must stay where it is. */
fr_status fr_open_trial_runner(fr_arena *arena, const char *path, const fr_options *options,
                               const fr_tune_options *tune_options, fr_trial_runner *runner,
                               fr_error *err);

/* Evaluates, builds and times the untuned model. What follows needs this first. */
fr_status fr_prepare_trial_runner(fr_trial_runner *runner, fr_error *err);

/* Times each space. */
fr_status fr_try_plan(fr_arena *arena, fr_trial_runner *runner, fr_plan plan,
                      fr_race_result **result, fr_error *err);

/* Times only the whole, for longer, and against a new build of the untuned model. */
fr_status fr_race_plan(fr_arena *arena, fr_trial_runner *runner, fr_plan plan, double seconds,
                       fr_race_result **result, fr_error *err);

/* Builds any graph as `runner->tuned`, and checks that it gives the sample's outputs. */
fr_status fr_try_graph(fr_arena *arena, fr_trial_runner *runner, const fr_request *request,
                       fr_graph *g, const fr_sample *sample, fr_error *err);

/* Whether those failed because of what they were given, and not of the machine or the user. */
static inline bool fr_blames_candidates(fr_status status) {
    return status != FR_OK && status != FR_E_CANCELLED && status != FR_E_IO &&
           status != FR_E_MEMORY;
}

#endif
