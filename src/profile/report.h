/* Builds an fr_report from the metadata of a model's steps (artifact/step_metadata.h). */
#ifndef FR_PROFILE_REPORT_H
#define FR_PROFILE_REPORT_H

#include "measure/result.h"
#include "runtime/abi.h"

/* `inputs` are the operands of a run, for whose sizes the flops and bytes are then evaluated; with
 * NULL, counts that depend on sizes are guesses. The model is retained as long as the arena lives.
 */
void fr_fill_report(fr_arena *arena, const fr_model *model, const fr_operand *inputs,
                    fr_report *report);

#endif
