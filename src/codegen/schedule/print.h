/* A schedule as text, for `--dump` and for tests. It is not read back.
 *
 *   slot 0: 64*n                              a slot of the workspace, and the sizes that it must
 * hold b0 = allocate 64*n in slot 0              temporaries are b0, b1 and so on call 0:
 * k0(input0, weight0) -> b0         the number is the step's in a profile b1 = take over b0 the
 * next call overwrites its operand copy 2: upload 64 bytes of b1 + 16 -> b2  an offset is in bytes
 */
#ifndef FR_CODEGEN_SCHEDULE_PRINT_H
#define FR_CODEGEN_SCHEDULE_PRINT_H

#include "codegen/schedule/schedule.h"

void fr_print_schedule(fr_text *out, const fr_schedule *schedule);

#endif
