/* The C text of one kernel. Every kernel names its functions and types `k_...`, so equal kernels
 * have equal text. In a translation unit, macros make those names unique:
 *
 *   #define k_run k12_run
 *   static int k_run(k_args *a) { ... }
 *   #undef k_run */
#ifndef FR_CODEGEN_LOOPS_KERNEL_SOURCE_H
#define FR_CODEGEN_LOOPS_KERNEL_SOURCE_H

#include "base/string_list.h"
#include "base/text.h"

typedef struct fr_kernel_source {
    const char *text;
    fr_strings names;        /* its identifiers that start with `k_`; the entry is k_entry */
    fr_strings macros;       /* the macros that it defines */
    fr_strings math;         /* the C library's functions that it calls through fr_run */
    bool uses_scratch;       /* its tasks ask for scratch space */
    int threads;             /* on a device: the exact size of its work-groups */
    fr_dtype plain_operands; /* 0 unless it is a plain product (strategy/kernel.h) */

    /* On a CPU only. See parts.h. */
    int buffers;        /* how many a call passes; the table of its parts follows them */
    FR_LIST(int) parts; /* that table, as numbers of sources or -1; empty if it is whole */
    bool is_part;       /* no step calls it, and its k_entry holds the address of a function */
} fr_kernel_source;

typedef FR_LIST(fr_kernel_source) fr_kernel_sources;

fr_kernel_source fr_copy_kernel_source(fr_arena *arena, const fr_kernel_source *source);

/* Writes the kernel, renaming each `k_name` to `<prefix><number>_name`. No macro stays defined. */
void fr_put_kernel(fr_text *out, const fr_kernel_source *source, const char *prefix, int number);

#endif
