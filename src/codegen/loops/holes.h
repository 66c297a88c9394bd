/* Lets kernels that differ only in their sizes share one function. A constant that costs no speed
 * to read at run time is printed as a hole, so such kernels have one text. When all calls of a text
 * are known, a hole that they agree on gets its constant back, and any other becomes an argument:
 *
 *   call 1:  x[i0 * <64> + i1 + <16>]
 *   call 2:  x[i0 * <96> + i1 + <16>]    =>    x[i0 * (a->size[0] * 32) + i1 + 16], given 2 and 3
 */
#ifndef FR_CODEGEN_LOOPS_HOLES_H
#define FR_CODEGEN_LOOPS_HOLES_H

#include "ir/graph.h"

typedef enum fr_hole_kind {
    FR_OPEN_HOLE = '?',
    FR_BOUND_HOLE = '<',    /* it stays a constant: the largest that any call has for it */
    FR_SYMBOLIC_HOLE = '$', /* only the run knows it; so that constants do not join it */
    FR_FIXED_HOLE = '='     /* its constant is in the text, and only fr_move_holes opens it */
} fr_hole_kind;

/* Adds a hole with this value, and returns the text that stands for it. */
const char *fr_add_hole(fr_arena *arena, fr_dims *holes, fr_hole_kind kind, fr_dim value);

typedef struct fr_caller {
    fr_dims holes;
    fr_dims *sizes; /* that it passes; until fr_pad_sizes, some may be NULL */
} fr_caller;

typedef FR_LIST(fr_caller) fr_callers;

/* Makes an excerpt a text of its own: numbers its holes afresh, and gives the callers only those.
 */
const char *fr_move_holes(fr_arena *arena, fr_algebra *algebra, const char *excerpt, bool opens_all,
                          fr_callers *callers);

/* Returns the text without holes, and adds to the sizes of its callers. A caller may pass the same
 * sizes to several texts. */
const char *fr_fill_holes(fr_arena *arena, const char *text, fr_callers callers);
void fr_pad_sizes(fr_algebra *algebra, fr_callers callers);

#endif
