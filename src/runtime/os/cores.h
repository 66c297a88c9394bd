/* How much of the machine this process may use. */
#ifndef FR_RUNTIME_OS_CORES_H
#define FR_RUNTIME_OS_CORES_H

#include <sched.h>

/* The logical CPUs that the process may run on. These may be more than the calling thread's, which
 * the program or OpenMP may have pinned. */
void fr_process_affinity(cpu_set_t *cpus);

/* How many of those the process can keep busy, given its cgroups' quotas. */
int fr_cpu_count(void);

/* The same in physical cores. This is the default number of threads, because the hardware threads
 * of a core share its vector units and its caches. */
int fr_core_count(void);

#endif
