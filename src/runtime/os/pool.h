/* The process's one pool of threads.
 *
 * A run takes the pool at its first parallel region and keeps it to its end. Nothing ever waits for
 * it: a run that finds it taken works on one thread, and the run that holds it uses one thread
 * fewer for each such run. */
#ifndef FR_RUNTIME_OS_POOL_H
#define FR_RUNTIME_OS_POOL_H

#include "ferrule/runtime.h"
#include "runtime/abi.h"

/* One run's claim on the pool. `counted`: it is among the active runs. `held`: it has taken the
 * pool. Starts zeroed. */
typedef struct fr_lease {
    bool counted, held;
} fr_lease;

typedef struct fr_work {
    fr_task_fn fn;
    const void *args;
    char *scratch; /* thread k's area starts at scratch + k * stride */
    size_t stride;
    bool keeps_denormals; /* the caller's thread does, so the workers must */
} fr_work;

/* How many threads a run gets that asks for `wanted`. With 0 that is the pool's size, by default a
 * thread for each core; on request it may be a thread for each logical CPU. */
int fr_pool_grant(int wanted);

/* Does the tasks on up to `threads` threads, and returns when all are done. */
void fr_pool_run(fr_lease *lease, int threads, const fr_work *work, fr_index tasks);

/* Releases the lease at the end of a run. */
void fr_pool_leave(fr_lease *lease);

#endif
