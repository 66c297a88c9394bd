/* Primitives that combine or order the elements along axes. */
#ifndef FR_OPS_REDUCE_H
#define FR_OPS_REDUCE_H

#include "ops/table.h"

/* Over no elements, max gives the type's lowest value (minus infinity for floats) and min its
 * highest. A NaN wins both. The arg forms give the first position, where a NaN counts as best. */
typedef enum fr_reduction {
    FR_SUM,
    FR_PRODUCT,
    FR_MAX,
    FR_MIN,
    FR_ARGMAX,
    FR_ARGMIN,
    FR_LAST
} fr_reduction;

extern const char *const fr_reduction_names[];

typedef struct fr_reduce_attrs {
    fr_reduction kind;
    fr_axes axes;
} fr_reduce_attrs;

typedef struct fr_scan_attrs {
    fr_reduction kind;
    int axis;
} fr_scan_attrs;

typedef struct fr_top_k_attrs {
    fr_dim k;
    bool largest;
} fr_top_k_attrs;

/* The reduced axes stay, with size 1. Bool takes max and min. The arg forms take one axis, which
 * is not empty, and give int64. The 16-bit floats accumulate in a wider type. */
fr_val fr_reduce(fr_builder *b, fr_reduction kind, fr_val x, fr_axes axes);

/* The running sum or product, each element included in its own. */
fr_val fr_scan(fr_builder *b, fr_reduction kind, fr_val x, int axis);

/* The int64 positions of the k largest or smallest along the last axis, best first. Equal elements
 * keep their order, and NaN is above everything. With k the whole axis, it is a stable sort. */
fr_val fr_top_k(fr_builder *b, fr_val x, fr_dim k, bool largest);

/* The value that leaves any other unchanged, as a scalar: for sum, product, max and min. */
fr_val fr_reduction_identity(fr_builder *b, fr_reduction kind, fr_dtype dtype);

#endif
