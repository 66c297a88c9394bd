/* The C text of one kernel. It names its own functions and types `k_...`, whichever kernel of the
 * program it is, so equal kernels have equal text. Macros give those names a prefix of their own
 * where the kernel is put into a translation unit. */
#ifndef FR_CODEGEN_LOOPS_KERNEL_SOURCE_H
#define FR_CODEGEN_LOOPS_KERNEL_SOURCE_H

#include "base/string_list.h"
#include "base/text.h"

typedef struct fr_kernel_source {
    const char *text;
    fr_strings names;  /* its identifiers that start with `k_`; the entry is k_entry */
    fr_strings macros; /* those that it defines */
    fr_strings math;   /* the C library's functions that it calls through fr_run */
    bool uses_scratch; /* its tasks ask for scratch space */
    int threads;       /* on a device: in a work-group, exactly */
} fr_kernel_source;

fr_kernel_source fr_copy_kernel_source(fr_arena *arena, const fr_kernel_source *source);

/* Writes it with `k_name` as `<prefix><number>_name`. It leaves no macro defined. */
void fr_put_kernel(fr_text *out, const fr_kernel_source *source, const char *prefix, int number);

#endif
