/* The loop IR: the statements that compute one element of a group, and the loops around them.
 * Indices are sizes over the loops' counters, so the size algebra simplifies all addressing. */
#ifndef FR_CODEGEN_LOOPS_BODY_H
#define FR_CODEGEN_LOOPS_BODY_H

#include "codegen/loops/fuse.h"
#include "ops/reduce.h"

typedef enum fr_statement_kind {
    FR_LOAD,      /* element `index` of buffer number `buffer` */
    FR_INDEX,     /* `index` itself; without a `value`, it is a size and uses no counter */
    FR_IMMEDIATE, /* the one element of `value` */
    FR_COMPUTE,   /* the operator of `value`'s node, on `args` */
    FR_LOOK_UP,   /* args[0], checked against `limit`; it gives the symbol `index` its value */
    FR_STREAMED   /* what the anchor hands to its epilogue */
} fr_statement_kind;

typedef struct fr_statement {
    fr_statement_kind kind;
    fr_dtype dtype;
    fr_val value;
    fr_dim index, limit;
    int buffer;
    int args[3], n_args; /* earlier statements */
    bool varies; /* along the inner loop; on a device, where a thread has no such loop, never */
} fr_statement;

typedef struct fr_nest_loop {
    fr_dim counter, extent;
    bool reduces;
} fr_nest_loop;

typedef struct fr_body {
    fr_arena *arena;
    FR_LIST(fr_nest_loop) loops; /* outermost first; never empty */
    FR_LIST(fr_statement) statements;
    fr_vals buffers;
    FR_LIST(const fr_node *) nodes; /* all that is fused here */
    int result;                     /* a statement */
    const fr_node *reduction;       /* NULL if the result is simply stored */
    fr_dim destination;             /* where in the group's place, in elements */
    bool vectorized;                /* the inner loop can run a vector at a time */
} fr_body;

/* The statements for the element at `index`: of the root, or of what the root reduces. */
fr_body *fr_body_at(const fr_fusion *f, const fr_group *group, const fr_shape *index,
                    fr_arena *arena);

/* The group as a loop nest. */
fr_body *fr_loop_body(const fr_fusion *f, const fr_group *group, fr_arena *arena);

/* The group as a kernel's prologue or epilogue. The two loops stand for the kernel's rows and
 * columns. */
fr_body *fr_row_body(const fr_fusion *f, const fr_group *group, const fr_node *kernel,
                     fr_arena *arena);

/* The outer loop along which some load is contiguous although the inner loop takes steps of at
 * least `least_step`; or -1. */
int fr_transposed_loop(const fr_body *body, int least_step);

static inline fr_reduction fr_reduction_of(const fr_body *body) {
    return ((const fr_reduce_attrs *)body->reduction->attrs)->kind;
}

static inline const fr_nest_loop *fr_inner_loop(const fr_body *body) {
    return &body->loops.at[body->loops.count - 1];
}

#endif
