/* Graphs that reach each path of the GPU templates, and of a device's generated loops. */
#ifndef FR_TESTS_GPU_CASES_H
#define FR_TESTS_GPU_CASES_H

#include "targets.h"

typedef struct gpu_case {
    const char *name;
    const char *strategy; /* NULL if there is nothing to choose */
    const char *text;
    double tolerance;
    const fr_ints *small; /* few enough elements for a simulator */
    const fr_ints *large; /* around the sides of all tiles */
} gpu_case;

/* On the tested device, with nothing left to the CPU. Seed 0 keeps the knobs' defaults. */
built build_gpu_case(fr_arena *arena, const gpu_case *c, uint64_t seed);

typedef void (*gpu_check)(fr_arena *arena, const gpu_case *c, uint64_t seed);

/* Checks the cases in `names`, or all if that is NULL; FERRULE_TEST_CASES names others. If `drawn`,
 * with each of the seeds that FERRULE_TEST_SEED and FERRULE_TEST_DRAWS ask for. */
void for_gpu_cases(fr_arena *arena, const char *names, bool drawn, gpu_check check);

#endif
