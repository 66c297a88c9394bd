/* The cases in tests/passes. A file holds any number of them:
 *
 *     ; pass: NAME...
 *     graph(...) { ... }
 *     ; expect
 *     graph(...) { ... }
 *
 * or `; expect unchanged` with no second graph. */
#ifndef FR_TESTS_PASS_CASES_H
#define FR_TESTS_PASS_CASES_H

#include "graphs.h"
#include "strategy/device.h"

typedef struct pass_case {
    const char *passes; /* their names, with spaces between them */
    const char *before, *after;
} pass_case;

/* Runs a test for each file, which calls `check` for each of its cases. Returns how many failed. */
int run_pass_cases(void (*check)(fr_arena *arena, const pass_case *c));

/* The same target on every machine. */
fr_target pass_target(fr_arena *arena, bool with_device);

/* The graphs give the same results at several sizes. Sizes at which `before` fails one of its
 * checks are skipped, but not all may be. */
void assert_same_results(fr_arena *arena, const fr_graph *before, const fr_graph *after);

#endif
