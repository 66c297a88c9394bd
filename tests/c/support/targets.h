/* Generated code on every target, beside the reference evaluator. */
#ifndef FR_TESTS_TARGETS_H
#define FR_TESTS_TARGETS_H

#include "ferrule/runtime.h"
#include "graphs.h"
#include "strategy/precision.h"

/* A graph that is compiled for one target. */
typedef struct built {
    const char *target, *path;
    fr_graph *reference;
    fr_model *model; /* NULL if the target is emulated */
} built;

/* The CPU targets that this machine runs, or can emulate; the last is NULL. */
const char *const *testable_targets(fr_arena *arena);

/* The device target of the kernel tests: FERRULE_TEST_DEVICE, or else "opencl". */
const char *tested_device(void);

/* The policy that strategies are forced under: FERRULE_TEST_PRECISION, or else the default. */
fr_precision tested_precision(void);

/* The testable CPU targets, that device, and NULL. FERRULE_TEST_DEVICE leaves the CPUs out, so that
 * a machine with a GPU needs no cross compiler or emulator. FERRULE_TEST_TARGETS keeps only the
 * "first" of the list, or only the "others". */
const char *const *kernel_targets(fr_arena *arena);

fr_target target_named(fr_arena *arena, const char *name);

/* If `strategy` is not NULL, it must take each node of its operator: on the device, if there is
 * one.
 */
built build_for(fr_arena *arena, const char *target, const char *text, const char *strategy);

/* The same for `g`, which was parsed from the text and may have been lowered since. */
built build_graph(fr_arena *arena, const char *target, fr_graph *g, const char *text);

/* Natively, each input and output ends at a page that cannot be touched, and the results must have
 * the same bits on 1, 2 and 7 threads. */
fr_tensor *run_built(fr_arena *arena, const built *b, const fr_tensor *inputs);

#define SIZES(...) ((const fr_ints[]){__VA_ARGS__, {0}})

/* Runs it beside the reference, on random inputs of each of the sizes (see random_inputs), whose
 * list ends with an empty one. NULL is for a static graph. */
void assert_built_right(fr_arena *arena, const built *b, const fr_ints *sizes, double tolerance);

/* Builds it first. */
void assert_right_on(fr_arena *arena, const char *target, const char *text, const char *strategy,
                     const fr_ints *sizes, double tolerance);

/* The same on each of kernel_targets. A device that has no such strategy makes its own choice. */
void assert_right_everywhere(fr_arena *arena, const char *text, const char *strategy,
                             const fr_ints *sizes, double tolerance);

/* The same without the device. */
void assert_right_on_cpus(fr_arena *arena, const char *text, const char *strategy,
                          const fr_ints *sizes, double tolerance);

#endif
