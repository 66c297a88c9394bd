/* The evaluator's numbers: elements widened to 64 bits and handled in batches, so that one loop
 * serves all element types. */
#ifndef FR_OPS_EVAL_NUMBER_H
#define FR_OPS_EVAL_NUMBER_H

#include "ops/eval/walk.h"
#include "ops/reduce.h"

/* A float is in `f`. An integer or a bool is in `i` and `u`. All bits zero is 0 for each. */
typedef union fr_number {
    double f;
    int64_t i;
    uint64_t u;
} fr_number;

/* Which member of an fr_number holds an element of some type. */
typedef enum fr_domain { FR_REAL, FR_SIGNED, FR_UNSIGNED } fr_domain;

enum { FR_BATCH = 256 }; /* how many numbers evaluators keep on the stack */

fr_domain fr_domain_of(fr_dtype dtype);

void fr_load_numbers(const fr_tensor *t, fr_span span, fr_number *to);
void fr_read_numbers(const fr_tensor *t, fr_walk *walk, int64_t count, fr_number *to);
fr_number fr_load_number(const fr_tensor *t, int64_t offset);

/* Stores numbers as t's element type, which rounds floats and wraps integers. */
void fr_store_numbers(fr_tensor *t, int64_t offset, int64_t count, const fr_number *from);

/* Combines two numbers as a reduction does. Not for argmax or argmin. */
fr_number fr_combine(fr_reduction kind, fr_domain domain, fr_number x, fr_number y);
fr_number fr_combine_all(fr_reduction kind, fr_domain domain, fr_number total, int64_t count,
                         const fr_number *numbers); /* one after the other */
fr_number fr_identity_number(fr_reduction kind, fr_dtype dtype);

/* Resolves an index as fr_wrap_index does. */
fr_status fr_resolve_index(int64_t *index, int64_t size, fr_error *err);

#endif
