/* The memory plan. Buffers whose lives do not overlap share a slot, which is as large as the
 * largest of them. Slots whose size is known on entry lie in one workspace; the others grow on
 * demand. The host and a device each have their own. */
#ifndef FR_CODEGEN_SCHEDULE_MEMORY_H
#define FR_CODEGEN_SCHEDULE_MEMORY_H

#include "ir/graph.h"

typedef struct fr_slot {
    int number; /* among the workspace's slots, or among the growing ones */
    bool grows;
    fr_dims sizes; /* in bytes: those of its buffers that may be the largest */
    int64_t guess;
    int free_after;
} fr_slot;

typedef struct fr_buffer {
    int number;
    fr_dim bytes;
    bool grows;      /* its size is not known on entry */
    int first, last; /* when it is made and last used, on any rising clock */
    bool on_device;
    fr_slot *slot;
} fr_buffer;

typedef struct fr_slots {
    FR_LIST(fr_slot *) fixed, growing;
} fr_slots;

typedef struct fr_memory_plan {
    FR_LIST(fr_buffer *) buffers; /* by rising `first` */
    fr_slots host, device;
} fr_memory_plan;

/* Gives each buffer a slot. */
void fr_plan_memory(fr_memory_plan *plan, fr_arena *arena);

#endif
