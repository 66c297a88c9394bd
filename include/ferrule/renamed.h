/* Names of earlier releases, which keep working. ferrule/analyze.h includes this; write new code
 * with the names there. */
#ifndef FERRULE_RENAMED_H
#define FERRULE_RENAMED_H

#include "ferrule/analyze.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FR_PARTS_AT_NODE FR_DIVERGES_AT_NODE
#define FR_PARTS_AT_OUTPUT FR_DIVERGES_AT_OUTPUT

/* Macros, unlike typedefs, also serve a program that writes `struct fr_contest`. */
#define fr_contest fr_op_benchmark
#define fr_entrant fr_op_candidate

/* fr_op_results, with the earlier names of its last two members. */
typedef struct fr_standings {
    const fr_array *inputs, *constants, *outputs;
    int input_count, constant_count, output_count;
    int threads;
    const fr_op_candidate *const *entrants;
    int entrant_count;
} fr_standings;

/* The earlier name of fr_run_op_benchmark. */
FR_API fr_status fr_run_contest(const fr_op_benchmark *contest, const fr_standings **standings,
                                fr_error *err);

#ifdef __cplusplus
}
#endif

#endif
