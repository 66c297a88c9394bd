/* Finds the first node of a model's file at which compiled code diverges from the reference
 * evaluator.
 *
 *   step 1: a = Conv(x)                        `a` agrees
 *   step 2: d = Sigmoid(Add(MatMul(a), c))     `d` differs; so the model is cut off after the Add,
 *                                              which agrees => the Sigmoid is the first */
#ifndef FR_VERIFY_LOCATE_H
#define FR_VERIFY_LOCATE_H

#include "measure/build.h"
#include "measure/result.h"

typedef struct fr_divergence_search {
    const fr_request *request; /* for one target */
    const fr_reference_run *reference;
    uint64_t seed;
    int threads;
    double tolerance;
} fr_divergence_search;

/* Sets the verdict's `finding` and the members after it, with memory from `result_arena`. */
fr_status fr_locate_divergence(fr_arena *arena, const fr_divergence_search *search,
                               fr_arena *result_arena, fr_verdict *verdict, fr_error *err);

#endif
