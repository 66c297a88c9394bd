/* The functions of ferrule/renamed.h. */
#include "ferrule/renamed.h"

_Static_assert(offsetof(fr_standings, entrant_count) == offsetof(fr_op_results, candidate_count),
               "fr_standings must have the layout of the start of fr_op_results");

fr_status fr_run_contest(const fr_op_benchmark *contest, const fr_standings **standings,
                         fr_error *err) {
    const fr_op_results *results = NULL;
    fr_status status = fr_run_op_benchmark(contest, standings ? &results : NULL, err);
    if (standings) *standings = (const fr_standings *)results;
    return status;
}
