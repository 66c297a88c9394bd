/* The loop IR: the statements that compute one element of a fused group, and the loops around them.
 * Indices are expressions of ir/dim.h in the loops' counters, so the size algebra simplifies all
 * addressing.
 *
 *   y: f32[n, 8] = add(x, bias)        for i0 < n, i1 < 8:
 *                                        v0 = load x[8*i0 + i1]
 *                                =>      v1 = load bias[i1]
 *                                        v2 = add v0, v1
 *                                        y[8*i0 + i1] = v2 */
#ifndef FR_CODEGEN_LOOPS_BODY_H
#define FR_CODEGEN_LOOPS_BODY_H

#include "codegen/loops/fuse.h"
#include "ops/reduce.h"

typedef enum fr_statement_kind {
    FR_LOAD,      /* element `index` of buffer number `buffer` */
    FR_INDEX,     /* `index` itself; without a `value`, it is a size and uses no counter */
    FR_IMMEDIATE, /* the one element of `value` */
    FR_COMPUTE,   /* the operator of `value`'s node, on `args` */
    FR_LOOK_UP,   /* the index args[0], checked against `limit` and bound to symbol `index` */
    FR_STREAMED   /* the value that the anchor kernel passes to its epilogue */
} fr_statement_kind;

typedef struct fr_statement {
    fr_statement_kind kind;
    fr_dtype dtype;
    fr_val value;
    fr_dim index, limit;
    int buffer;
    int args[3], n_args; /* earlier statements */
    bool varies;         /* it depends on the inner loop's counter; always false on a device */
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
    int result;                     /* the number of the statement that gives the element */
    const fr_node *reduction;       /* NULL if the result is simply stored */
    fr_dim destination;             /* the element's offset in the group's destination */
    bool vectorized;                /* the inner loop can run a vector at a time */
    /* The loop around the inner one is very short, and the results of its turns lie side by side.
     */
    bool interleaves;
} fr_body;

/* The statements, without loops, for the root's element at `index`. If the root is a reduction,
 * `index` is into its operand. */
fr_body *fr_body_at(const fr_fusion *f, const fr_group *group, const fr_shape *index,
                    fr_arena *arena);

/* The group as a loop nest, for vectors of so many lanes; on a device, 1. */
fr_body *fr_loop_body(const fr_fusion *f, const fr_group *group, int lanes, fr_arena *arena);

/* The group as a kernel's prologue or epilogue. The two loops stand for the kernel's rows and
 * columns. */
fr_body *fr_row_body(const fr_fusion *f, const fr_group *group, const fr_node *kernel,
                     fr_arena *arena);

/* Detects a transposed load: one whose stride is at least `min_step` along the inner loop, and 1
 * along an outer loop. Returns the number of that outer loop, or -1. */
int fr_transposed_loop(const fr_body *body, int min_step);

/* The longest step at which a load picks lanes from whole vectors: FR_MAX_PICKED_STEP. */
static inline int fr_max_picked_step(int lanes) { return lanes > 8 ? 8 : 4; }

static inline fr_reduction fr_reduction_of(const fr_body *body) {
    return ((const fr_reduce_attrs *)body->reduction->attrs)->kind;
}

static inline const fr_nest_loop *fr_inner_loop(const fr_body *body) {
    return &body->loops.at[body->loops.count - 1];
}

#endif
