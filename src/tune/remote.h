/* Trials as text, for other machines. A trial is a record for each candidate of a plan, and its
 * result is the same records with their times or their fault. */
#ifndef FR_TUNE_REMOTE_H
#define FR_TUNE_REMOTE_H

#include "tune/trial_runner.h"

fr_status fr_write_trial(fr_arena *arena, const fr_spaces *spaces, fr_plan plan, const char **text,
                         fr_error *err);

/* Gives what fr_try_plan gave on the other machine, but for the timing of the whole. */
fr_status fr_read_result(fr_arena *arena, const fr_spaces *spaces, const char *text,
                         fr_race_result **result, fr_error *err);

#endif
