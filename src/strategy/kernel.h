/* A call of a hand-written kernel template: what a strategy lowers a heavy operator to.
 *
 * A template is C that defines `static int k_run(k_args *a)`, and may rely on:
 *
 *   - a macro for each parameter. One whose value is not constant reads `a`.
 *   - k_args, with `run` and `at`. `a->at[NAME]` is the address of the operand or the result that
 *     the strategy gave that name.
 *   - k_emit(a, row, column, vector, count), if the kernel streams. It runs the fused epilogue on
 *     `count` neighbours in a row of the first result and stores them; `at` has no address for that
 *     result. Each element must be emitted exactly once, since the epilogue may overwrite one
 *     of its own operands. The macro FR_LIGHT_EPILOGUE says whether it is short enough to unroll.
 *   - k_prepare(a, row, column), likewise, which prefetches what k_emit will touch there.
 *   - k_row(a, row, room), if the kernel reads rows: the address of a row of the first operand.
 *     With FR_FUSED_PROLOGUE, it is computed into `room`, which has whole vectors.
 *   - fr_look_up(index, limit, a->fault), which fails the run for an index out of range.
 *
 * A function that starts with FR_PART, outside any #if, is built once for all the kernels in which
 * it comes out equal (codegen/loops/parts.h). Whatever names it must have `a` in scope.
 *
 * A template for a device (strategy/device.h) defines instead
 * `FR_INLINE void k_run(const k_args *a, FR_LOCAL float *local_mem)`, which each thread of the grid
 * runs. `local_mem` is its work-group's local memory. It has the same macros, and:
 *
 *   - FR_THREADS, the size of a work-group.
 *   - k_args, with `at` and `fault`. Addresses are FR_GLOBAL, and aligned to 16 bytes.
 *   - k_emit(a, row, column, value), if it streams, for one element.
 *   - k_read(a, row, column), if it reads rows: an element of the first operand. With
 *     FR_FUSED_PROLOGUE it is computed, so it is worth keeping.
 *
 * Names that start with `k_` are made unique for each instance, and macros end with it. */
#ifndef FR_STRATEGY_KERNEL_H
#define FR_STRATEGY_KERNEL_H

#include "base/string_list.h"
#include "ir/builder.h"
#include "strategy/template.h"

/* A macro that the kernel's text starts with. */
typedef struct fr_define {
    const char *name;
    const char *parameters; /* "(x, y)", or "" */
    const char *text;
} fr_define;

/* The node's last operand is not data: it holds the parameters' values, as sizes. */
typedef struct fr_kernel_attrs {
    const char *name;
    FR_LIST(const fr_template *) templates; /* their texts follow one another */
    fr_strings parameters;                  /* their names */
    fr_strings open;                        /* those of them that fr_kernel_open has named */
    bool closed_if_light;                   /* none is open after all if the epilogue is light */
    FR_LIST(fr_define) defines;
    const char *settings; /* the same names and defines on one line, for a printed graph */
    fr_dim columns;  /* NULL unless the kernel streams: the length of a row of the first result */
    bool reads_rows; /* the first operand, float32 like the result, comes through k_row */
    /* The first result is the first operand with some elements changed. The template copies the
     * rest, unless the two have one address. */
    bool in_place;
    fr_dim flops;      /* as the operator's definition counts them */
    fr_dim arithmetic; /* the operations that are really done, if they are fewer; or NULL */

    /* On a device only. */
    fr_dim groups;    /* work-groups in the grid; with 0, nothing is launched */
    int threads;      /* in each; at most the device's max_threads */
    int local_floats; /* the length of `local_mem` */
    /* A library may run in its place. Its operands and result are those that runtime/format.h
     * describes, and it has the parameters M, K and N. */
    bool is_plain_product;
} fr_kernel_attrs;

extern const fr_op fr_op_kernel;

typedef struct fr_named_result {
    const char *name; /* NULL for the one that is streamed */
    fr_type type;
} fr_named_result;

/* A kernel node under construction. */
typedef struct fr_kernel {
    fr_builder *b;
    fr_kernel_attrs attrs;
    fr_dims values;
    fr_vals operands;
    FR_LIST(fr_named_result) results;
} fr_kernel;

fr_kernel fr_kernel_begin(fr_builder *b, const char *name, const fr_template *source);
void fr_kernel_include(fr_kernel *k, const fr_template *source); /* appends another template */

/* The template finds its address in `a->at[name]`, which is null if `v` is NULL. */
void fr_kernel_operand(fr_kernel *k, const char *name, fr_val v);

void fr_kernel_size(fr_kernel *k, const char *name, fr_dim value);
void fr_kernel_int(fr_kernel *k, const char *name, int64_t value);
void fr_kernel_float(fr_kernel *k, const char *name, double value);
void fr_kernel_define(fr_kernel *k, const char *name, const char *text);

/* Names parameters, with spaces between them, that cost no speed to read at run time. Kernels that
 * differ only in those, and in their epilogues' strides, then share one function. A parameter
 * called MAX_... stays a constant even so, the largest among those kernels. */
void fr_kernel_open(fr_kernel *k, const char *names);

/* A function-like macro. `parameters` has its brackets: "(x, y)". */
void fr_kernel_macro(fr_kernel *k, const char *name, const char *parameters, const char *text);

/* Named as an operand is. A result that no other node uses can serve as working space that the
 * threads share. */
void fr_kernel_result(fr_kernel *k, const char *name, fr_type type);

/* The first result, float32 or int32, goes through k_emit in rows of `columns`. */
void fr_kernel_stream(fr_kernel *k, fr_type type, fr_dim columns);

/* Makes it a device's kernel. */
void fr_kernel_grid(fr_kernel *k, fr_dim groups, int threads, int local_floats);

fr_node *fr_kernel_add(fr_kernel *k);
fr_val fr_kernel_end(fr_kernel *k); /* adds it, and returns its first result */

/* The C type that holds an element; the 16-bit floats and the storage types are plain bits. */
const char *fr_c_type(fr_dtype dtype);

/* An exact C constant, for float32 or float64. */
const char *fr_c_float(fr_arena *arena, fr_dtype dtype, double value);

#endif
