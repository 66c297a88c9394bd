/* Checks candidates one kernel at a time. In the whole model, a later layer may hide an error. */
#ifndef FR_TUNE_CHECK_H
#define FR_TUNE_CHECK_H

#include "tune/trial_runner.h"

/* Runs each of the plan's candidates on new random operands, and fails unless all give what the
 * reference evaluator does. Constant operands are the model's own. */
fr_status fr_check_plan(fr_arena *arena, fr_trial_runner *runner, fr_plan plan, fr_error *err);

#endif
