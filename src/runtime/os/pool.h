/* The process's one pool of threads.
 *
 * A run takes the pool at its first parallel region and keeps it to its end. Nothing ever waits for
 * it: a run that finds it taken works alone, and the run that has it leaves a core to each such. */
#ifndef FR_RUNTIME_OS_POOL_H
#define FR_RUNTIME_OS_POOL_H

#include "ferrule/runtime.h"
#include "runtime/abi.h"

/* What one run has of the pool. Zeroed, it has nothing. */
typedef struct fr_lease {
    bool counted, held;
} fr_lease;

typedef struct fr_work {
    fr_task_fn fn;
    const void *args;
    char *scratch; /* thread k has the part that starts k strides in */
    size_t stride;
} fr_work;

/* Does the tasks on up to `threads` threads, and returns when all are done. */
void fr_pool_run(fr_lease *lease, int threads, const fr_work *work, fr_index tasks);

/* Ends a run. */
void fr_pool_leave(fr_lease *lease);

#endif
