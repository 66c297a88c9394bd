/* What /proc and /sys say about the process's share of the machine. They are looked for under
 * `root`, which is "" except in tests. */
#ifndef FR_RUNTIME_OS_LIMITS_H
#define FR_RUNTIME_OS_LIMITS_H

#include <sched.h>
#include <stdint.h>

/* The tightest quota of the process's cgroups, in CPUs and rounded up; INT64_MAX if it has none. */
int64_t fr_cpu_quota(const char *root);

/* How many physical cores these logical CPUs belong to. */
int fr_cores_among(const char *root, const cpu_set_t *cpus);

/* How many more bytes the machine and the cgroups could give the process, if the page cache made
 * way; INT64_MAX if that is not known. */
int64_t fr_spare_memory(const char *root);

#endif
