/* Prints a kernel's C text, and collects the buffers and sizes that the host must pass to it.
 *
 *   load x[n*i0 + i1]   =>   ((const float *)a->at[0])[i0 * (a->size[0]) + i1]
 *
 * Here x has become buffer 0 of the call, and the open size n its size 0. */
#ifndef FR_CODEGEN_LOOPS_PRINTER_H
#define FR_CODEGEN_LOOPS_PRINTER_H

#include "codegen/loops/body.h"
#include "codegen/loops/holes.h"
#include "codegen/loops/kernel_source.h"
#include "strategy/device.h"

/* A kernel, and what the host must pass to it. */
typedef struct fr_call {
    fr_kernel_source source;
    fr_vals buffers; /* NULL for an absent operand */
    int destination; /* the buffer that receives the group's result, or -1 */
    fr_dims sizes;
    fr_dims holes;           /* in the text of a CPU's kernel; they decide its sizes later */
    const fr_body *prologue; /* NULL if none is fused */
    const fr_body *body;     /* NULL for a template without an epilogue */
    const fr_node *looks_up; /* the first node whose index may be out of range, or NULL */
    const char *fault;       /* why the text could not be printed, or NULL */

    bool on_device; /* the remaining members are for a device's kernel */
    fr_dim groups;
    int local_floats;
    bool sizes_in_memory; /* the sizes are too many for parameters, and come in one more buffer */
} fr_call;

typedef struct fr_printer {
    fr_arena *arena;
    fr_text out;
    int depth;
    fr_call call;
    int first_buffer;   /* where the body's buffers start among the call's */
    int64_t least_hole; /* a constant size from this up is printed as a hole; with 0, none is */
} fr_printer;

/* One digit of a mixed-radix number. A flat task or thread number is split into such digits to give
 * the loops' counters. */
typedef struct fr_digit {
    const char *name;
    fr_dim extent;
} fr_digit;

typedef FR_LIST(fr_digit) fr_digits; /* slowest first */

fr_printer fr_printer_in(fr_arena *arena, bool on_device);

/* Prints an indented line. A leading } lowers the depth, and a trailing { raises it. */
void fr_line(fr_text *out, int *depth, const char *line);
void fr_print_line(fr_printer *p, const char *format, ...) FR_PRINTF(2);

/* Defines a macro, which is undefined again after the kernel. */
void fr_print_define(fr_printer *p, const char *name, const char *text);
void fr_print_macro(fr_printer *p, const char *name, const char *parameters, const char *text);

/* Records a name, starting with `k_`, that the kernel defines. */
void fr_add_kernel_name(fr_printer *p, const char *name);

/* Selects the body that later calls print, and adds its buffers to the call. */
void fr_begin_body(fr_printer *p, const fr_body *body);
void fr_add_destination(fr_printer *p);

/* The C expression for a size or an index. Subexpressions without a loop counter are computed by
 * the host, and become arguments of the kernel. */
const char *fr_index_text(fr_printer *p, fr_dim index);

/* The same without holes, for a size that the C compiler should know. */
const char *fr_fixed_index_text(fr_printer *p, fr_dim index);

/* The counter of one of the body's loops. */
fr_digit fr_loop_digit(const fr_printer *p, int loop);

/* Prints the statements that vary along the inner loop, or else the invariant ones. In vector code,
 * the C variable `n` must hold the number of active lanes. */
void fr_print_statements(fr_printer *p, bool varying);
void fr_print_all_statements(fr_printer *p);

/* The name of the body's result, as a vector if the body is vectorized. */
const char *fr_result_text(fr_printer *p);

void fr_print_store(fr_printer *p, fr_dtype dtype, const char *value, bool vector);

/* Ends the kernel. A device's gets k_args before the printed text and k_entry after it; a CPU's
 * gets those from fr_complete_kernels. */
fr_call fr_finish_call(fr_printer *p);
const char *fr_device_kernel_text(fr_printer *p); /* how fr_finish_call does so for a device */

const char *fr_c_integer(fr_arena *arena, int64_t value);

/* The two kinds of kernel: a generated loop nest, and a hand-written template. `group` is NULL for
 * a template without an epilogue. */
fr_call fr_loop_call(const fr_fusion *f, const fr_group *group, int lanes, fr_arena *arena);
fr_call fr_device_loop_call(const fr_fusion *f, const fr_group *group,
                            const fr_device_target *device, fr_arena *arena);
fr_call fr_template_call(const fr_fusion *f, const fr_node *kernel, const fr_group *group,
                         fr_arena *arena);

#endif
