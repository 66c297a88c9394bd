/* Sizes as C expressions of the host program. Symbol n is the variable `sn`. Sums and products
 * saturate, so that a size that overflows is refused, not wrapped. */
#ifndef FR_CODEGEN_HOST_SIZES_H
#define FR_CODEGEN_HOST_SIZES_H

#include "ir/graph.h"

/* The printed expressions rely on the definitions that are collected here. */
typedef struct fr_size_printer {
    fr_arena *arena;
    fr_map names;      /* by a size's id */
    fr_text constants; /* statements for the start of a function: the sizes known on entry */
    fr_text functions; /* for file scope: the long sizes that change during the run */
} fr_size_printer;

fr_size_printer fr_size_printer_in(fr_arena *arena);

const char *fr_host_size(fr_size_printer *p, fr_dim size);

/* A compound literal, or "NULL" for no sizes. */
const char *fr_host_sizes(fr_size_printer *p, const char *c_type, int count, const fr_dim *sizes);

#endif
