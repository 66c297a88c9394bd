/* Builds the model with a configuration, and compares that artifact with the untuned one. Kernels
 * that an earlier build compiled are reused, so a trial compiles only its new candidates.
 *
 *   fr_open_trial_runner      imports the model and collects its search spaces
 *   fr_prepare_trial_runner   evaluates, builds and times the untuned model
 *   fr_run_trial, ...         once for each configuration */
#ifndef FR_TUNE_TRIAL_RUNNER_H
#define FR_TUNE_TRIAL_RUNNER_H

#include "toolchain/objects.h"
#include "tune/comparison.h"

typedef struct fr_trial_runner {
    fr_workload_model model;
    fr_spaces spaces;
    fr_test_data data; /* the model's inputs, with the reference evaluator's outputs */
    fr_objects *objects;
    const char *untuned, *tuned; /* the artifacts' paths */
    bool untuned_differs;        /* as in fr_comparison_result */

    /* How long the untuned model took to evaluate, build, compare with itself and run once.
     * Timeouts are derived from these, and so is the part of the budget that is kept for the last
     * checks. */
    double reference_seconds, build_seconds, comparison_seconds, run_seconds;
} fr_trial_runner;

/* The runner points into itself, so it must not be moved afterwards. */
fr_status fr_open_trial_runner(fr_arena *arena, const char *path, const fr_options *options,
                               const fr_tune_options *tune_options, fr_trial_runner *runner,
                               fr_error *err);

/* Must be called before any of the functions below. */
fr_status fr_prepare_trial_runner(fr_trial_runner *runner, fr_error *err);

/* Checks the configuration's outputs, and times each space against its default. */
fr_status fr_run_trial(fr_arena *arena, fr_trial_runner *runner, fr_config config,
                       fr_comparison_result **result, fr_error *err);

/* The same, but times only the whole model: without profiling, for `seconds`, and against a new
 * build of the untuned model. */
fr_status fr_run_final_comparison(fr_arena *arena, fr_trial_runner *runner, fr_config config,
                                  double seconds, fr_comparison_result **result, fr_error *err);

/* Builds any graph as `runner->tuned`, and checks that it gives the expected outputs. */
fr_status fr_check_compiled_graph(fr_arena *arena, fr_trial_runner *runner,
                                  const fr_request *request, fr_graph *g, const fr_test_data *data,
                                  fr_error *err);

/* Whether a failure of the functions above is the candidates' fault, as opposed to a full disk, a
 * lack of memory or the user's interrupt. */
static inline bool fr_is_candidate_fault(fr_status status) {
    return status != FR_OK && status != FR_E_CANCELLED && status != FR_E_IO &&
           status != FR_E_MEMORY;
}

#endif
