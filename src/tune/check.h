/* Checks winners one kernel at a time. A check of the whole model is not enough, since a later
 * layer may hide an error: a Relu, for example, hides any in negative results. */
#ifndef FR_TUNE_CHECK_H
#define FR_TUNE_CHECK_H

#include "tune/trial_runner.h"

/* Runs each candidate of the configuration on new random operands, and fails unless all agree with
 * the reference evaluator. Constant operands keep the model's own values. */
fr_status fr_check_config(fr_arena *arena, fr_trial_runner *runner, fr_config config,
                          fr_error *err);

#endif
