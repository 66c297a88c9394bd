/* What loop_kernel.c, which prints a CPU's loops, shares with tasks.c and totals.c. */
#ifndef FR_CODEGEN_LOOPS_LOOP_KERNEL_H
#define FR_CODEGEN_LOOPS_LOOP_KERNEL_H

#include "codegen/loops/printer.h"

typedef struct fr_loop_kernel {
    fr_printer p;
    const fr_body *body;
    const fr_nest_loop *inner;
    int inner_number, lanes;
    int64_t piece;
    int tiled_loop; /* for a plain transpose, the outer loop that is tiled; or -1 */
    int run_loop;   /* for a sweep, the loop over rows if it takes them in runs; or -1 */
    int band;       /* how much of that loop a task takes */
    bool copies;    /* the inner loop only moves a run of bytes */
    bool sweeps;    /* a reduction keeps a total for each element of the piece (see print_sweep) */
    const char *slot; /* the subscript of the current element's total; "" unless it sweeps */
    fr_digits digits; /* of the task number; a sweep's "piece" has no extent until the run */
} fr_loop_kernel;

/* The elements that one turn of the inner loop takes. */
static inline int fr_turn_length(const fr_loop_kernel *k) {
    return k->body->vectorized ? k->lanes : 1;
}

static inline int fr_element_bytes(const fr_loop_kernel *k) {
    return (fr_dtype_bits(k->body->statements.at[k->body->result].dtype) + 7) / 8;
}

/* ---- tasks.c */

/* Chooses the kind of loop, its pieces, and the digits of a task's number. */
void fr_plan_tasks(fr_loop_kernel *k);

/* Prints k_tasks, around what `print_task` prints for one task, and k_run. */
void fr_print_tasks(fr_loop_kernel *k, void (*print_task)(fr_loop_kernel *));

/* Declares the inner loop's counter, at the start of the task's piece, and `stop`, its end. A sweep
 * also finds that start in `left`. */
void fr_print_piece_bounds(fr_loop_kernel *k);

/* ---- totals.c */

/* The terms of each result of a reduction: the most that there can be, or else a guess. */
double fr_count_terms(const fr_body *body, bool at_most);

/* Print the declaration of a reduction's total, the step that adds `x` to it, and its store. */
void fr_start_total(fr_loop_kernel *k);
void fr_add_to_total(fr_loop_kernel *k, const char *x);
void fr_store_total(fr_loop_kernel *k);

/* The same for the vector `run`, which combines a few of the body's results into one term of the
 * total. Runs do not wait for one another, and stay in a register. Not for argmax or argmin. */
void fr_start_run(fr_loop_kernel *k);
void fr_add_to_run(fr_loop_kernel *k);

#endif
