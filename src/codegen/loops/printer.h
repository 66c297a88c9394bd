/* Prints a kernel: lines of C, the sizes that it takes from the host, and a body's statements. */
#ifndef FR_CODEGEN_LOOPS_PRINTER_H
#define FR_CODEGEN_LOOPS_PRINTER_H

#include "codegen/loops/body.h"
#include "codegen/loops/kernel_source.h"
#include "strategy/device.h"

/* A kernel, and what the host must pass to it. */
typedef struct fr_call {
    fr_kernel_source source;
    fr_vals buffers; /* NULL for an absent operand */
    int destination; /* the buffer that is the group's place, or -1 */
    fr_dims sizes;
    const fr_body *prologue; /* NULL for most */
    const fr_body *body;     /* NULL for a template that does not stream */
    const fr_node *looks_up; /* the first node whose index may be out of range, or NULL */
    const char *fault;       /* set if the text could not be printed: why */

    bool on_device; /* the rest is for one that is */
    fr_dim groups;
    int local_floats;
    bool sizes_in_memory; /* they are too many for parameters, and come as one more buffer */
} fr_call;

typedef struct fr_printer {
    fr_arena *arena;
    fr_text out;
    int depth;
    fr_call call;
    int first_buffer; /* where the body's buffers start among the call's */
} fr_printer;

/* One place of a number that counts like an odometer. */
typedef struct fr_digit {
    const char *name;
    fr_dim extent;
} fr_digit;

typedef FR_LIST(fr_digit) fr_digits; /* slowest first */

fr_printer fr_printer_in(fr_arena *arena, bool on_device);

/* A line, indented. Braces at its ends change the depth. */
void fr_line(fr_text *out, int *depth, const char *line);
void fr_print_line(fr_printer *p, const char *format, ...) FR_PRINTF(2);

/* Defines a macro, which ends with the kernel. */
void fr_print_define(fr_printer *p, const char *name, const char *text);
void fr_print_macro(fr_printer *p, const char *name, const char *parameters, const char *text);

/* Records a name, starting with `k_`, that the kernel defines. */
void fr_own_name(fr_printer *p, const char *name);

/* Makes it the body that is printed, and adds its buffers to the call. */
void fr_take_body(fr_printer *p, const fr_body *body);
void fr_take_destination(fr_printer *p);

/* An expression for a size or an index. Parts without a counter become arguments of the kernel. */
const char *fr_index_text(fr_printer *p, fr_dim index);

/* The counter of one of the body's loops. */
fr_digit fr_loop_digit(const fr_printer *p, int loop);

/* The statements that vary along the inner loop, or the others. Vectors have `n` lanes in use. */
void fr_print_statements(fr_printer *p, bool varying);
void fr_print_all_statements(fr_printer *p);

/* The name of the body's result, as a vector if the body is vectorized. */
const char *fr_result_text(fr_printer *p);

void fr_print_store(fr_printer *p, fr_dtype dtype, const char *value, bool vector);

/* Puts the declarations before what has been printed, and the entry after it. */
fr_call fr_finish_call(fr_printer *p);
const char *fr_device_kernel_text(fr_printer *p); /* its part for a device */

const char *fr_c_integer(fr_arena *arena, int64_t value);

/* The two kinds of kernel. `group` is NULL for a template that does not stream. */
fr_call fr_loop_call(const fr_fusion *f, const fr_group *group, int lanes, fr_arena *arena);
fr_call fr_device_loop_call(const fr_fusion *f, const fr_group *group,
                            const fr_device_target *device, fr_arena *arena);
fr_call fr_template_call(const fr_fusion *f, const fr_node *kernel, const fr_group *group,
                         fr_arena *arena);

#endif
