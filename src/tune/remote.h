/* Trials as text, for workers on other machines. A trial is one tuning record for each candidate of
 * a configuration. The worker answers with the same records, with times or a fault added:
 *
 *   trial    {"workload": "matmul ...", "knobs": {"rows": 4}, ...}
 *   result   {"workload": "matmul ...", "knobs": {"rows": 4}, "seconds": 0.00042, ...} */
#ifndef FR_TUNE_REMOTE_H
#define FR_TUNE_REMOTE_H

#include "tune/trial_runner.h"

fr_status fr_write_trial(fr_arena *arena, const fr_spaces *spaces, fr_config config,
                         const char **text, fr_error *err);

/* Gives the worker's result of fr_run_trial, without the timing of the whole model. Fails if the
 * worker reports a fault. */
fr_status fr_read_result(fr_arena *arena, const fr_spaces *spaces, const char *text,
                         fr_comparison_result **result, fr_error *err);

#endif
