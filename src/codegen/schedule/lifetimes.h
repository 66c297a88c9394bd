/* When each temporary of a schedule is live. Time counts the steps in the order in which they are
 * printed, so both arms of a branch take time, and a loop's body passes once. */
#ifndef FR_CODEGEN_SCHEDULE_LIFETIMES_H
#define FR_CODEGEN_SCHEDULE_LIFETIMES_H

#include "codegen/schedule/schedule.h"

typedef struct fr_lifetime {
    fr_buffer *buffer;
    int first, last; /* the times of its first and last use */
    /* The call whose destination it is, if that may overwrite some operand; and its time. */
    const fr_call_step *writer;
    int written;
} fr_lifetime;

typedef struct fr_lifetimes {
    fr_lifetime *of;                 /* by a temporary's number */
    FR_LIST(fr_lifetime *) in_order; /* by rising `first` */
} fr_lifetimes;

fr_lifetimes fr_find_lifetimes(const fr_schedule *schedule, fr_arena *arena);

#endif
