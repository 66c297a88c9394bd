/* A model's steps with their details (artifact/step_metadata.h) read. */
#ifndef FR_PROFILE_REPORT_H
#define FR_PROFILE_REPORT_H

#include "measure/result.h"
#include "runtime/abi.h"

/* With `inputs`, as the model's code got them, the work is counted for their sizes. The report
 * holds on to the model. */
void fr_fill_report(fr_arena *arena, const fr_model *model, const fr_operand *inputs,
                    fr_report *report);

#endif
