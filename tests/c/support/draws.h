/* Kernels with random settings of their knobs. */
#ifndef FR_TESTS_DRAWS_H
#define FR_TESTS_DRAWS_H

#include "targets.h"

/* Such as FERRULE_TEST_SEED and FERRULE_TEST_DRAWS. */
uint64_t from_environment(const char *variable, uint64_t usual);

/* A number from 0 up to `limit`. Any value starts a sequence. */
int64_t draw_below(uint64_t *state, int64_t limit);

/* As build_for, and prints the settings. `strategy` takes each node that it applies to, and there
 * must be one. With NULL, each node gets its default. */
built build_drawn(fr_arena *arena, const char *target, const char *text, const char *strategy,
                  uint64_t seed);

#endif
