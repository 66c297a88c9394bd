/* The primitives that reduce, scan or sort along axes. */
#ifndef FR_OPS_REDUCE_H
#define FR_OPS_REDUCE_H

#include "ops/table.h"

/* Over no elements, max gives the type's lowest value (minus infinity for floats) and min its
 * highest. Both propagate a NaN. Argmax and argmin give the first position of the best value, where
 * a NaN counts as best. FR_LAST keeps the last value, and is for scatter. */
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

/* The reduced axes stay, with size 1. For bool, only max and min apply. Argmax and argmin take one
 * axis, which must not be empty, and give int64. The 16-bit floats accumulate in a wider type. */
fr_val fr_reduce(fr_builder *b, fr_reduction kind, fr_val x, fr_axes axes);

/* The inclusive prefix sum or product. */
fr_val fr_scan(fr_builder *b, fr_reduction kind, fr_val x, int axis);

/* The int64 positions of the k largest or smallest along the last axis, best first. Equal elements
 * keep their order, and NaN is above everything. With k the whole axis, it is a stable sort. */
fr_val fr_top_k(fr_builder *b, fr_val x, fr_dim k, bool largest);

/* The identity element of sum, product, max or min, as a scalar. */
fr_val fr_reduction_identity(fr_builder *b, fr_reduction kind, fr_dtype dtype);

#endif
