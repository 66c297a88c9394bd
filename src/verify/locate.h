/* Finds the first node of a model's file at which compiled code parts from the reference. */
#ifndef FR_VERIFY_LOCATE_H
#define FR_VERIFY_LOCATE_H

#include "measure/build.h"
#include "measure/result.h"

typedef struct fr_search {
    const fr_request *request; /* for one target */
    const fr_reference_run *reference;
    uint64_t seed;
    int threads;
    double tolerance;
} fr_search;

/* Fills the verdict from `finding` on, in `own`. */
fr_status fr_find_parting(fr_arena *arena, const fr_search *search, fr_arena *own,
                          fr_verdict *verdict, fr_error *err);

#endif
