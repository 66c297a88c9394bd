/* Writes weights, one at a time, so that only one is ever in memory. */
#ifndef FR_ARTIFACT_WEIGHTS_H
#define FR_ARTIFACT_WEIGHTS_H

#include "base/map.h"
#include "base/outfile.h"
#include "codegen/program.h"
#include "ferrule/compile.h"

/* The weights in one file. Their offsets count from `start`. */
typedef struct fr_weight_store {
    fr_outfile *file;
    const fr_options *options;
    int64_t start;
    fr_map known; /* digests to offsets */
} fr_weight_store;

/* Appends the weights whose bytes the store lacks, and sets every weight's offset to where its
 * bytes are. So targets, the arms of a branch, and the uses of a tied table share theirs. */
fr_status fr_put_weights(fr_weight_store *store, fr_weights weights, fr_error *err);

/* The bytes that the weights take, with their alignment, if those at one offset count once. */
int64_t fr_distinct_weight_bytes(fr_arena *arena, fr_weights weights);

int64_t fr_weight_bytes(const fr_weight *weight);

#endif
