/* Resizing by nearest-neighbour, linear or cubic interpolation, one axis at a time. */
#ifndef FR_OPLIB_RESIZE_H
#define FR_OPLIB_RESIZE_H

#include "oplib/image_sampling.h"

/* The input coordinate of result i, where n is the input's size and m the result's. */
typedef enum fr_resize_mapping {
    FR_HALF_PIXEL,           /* (i + 1/2) / scale - 1/2 */
    FR_HALF_PIXEL_SYMMETRIC, /* FR_HALF_PIXEL, centred when m is less than n * scale */
    FR_PYTORCH_HALF_PIXEL,   /* FR_HALF_PIXEL, but 0 if m is 1 */
    FR_ALIGN_CORNERS,        /* i (n - 1) / (m - 1) */
    FR_ASYMMETRIC,           /* i / scale */
    FR_PIXEL_CENTRE,         /* (i + 1/2) / scale */
    FR_CROP                  /* FR_ALIGN_CORNERS within a part of the input */
} fr_resize_mapping;

typedef enum fr_nearest_rule {
    FR_TIES_DOWN,
    FR_TIES_UP,
    FR_ALWAYS_DOWN,
    FR_ALWAYS_UP,
    FR_UP_IF_SHRINKING /* and otherwise down */
} fr_nearest_rule;

typedef struct fr_resize_options {
    fr_interpolation kind;
    fr_resize_mapping mapping;
    fr_nearest_rule nearest;
    double cubic_a;
    double outside; /* FR_CROP: the value beyond the input */
    /* taps beyond the edge get no weight, instead of reading the edge pixel */
    bool exclude_outside;
    bool antialias; /* when shrinking, widen the filter by the same factor */
} fr_resize_options;

typedef struct fr_resize_axis {
    fr_dim size;       /* of the result; NULL leaves the axis alone */
    fr_val scale;      /* a float scalar; NULL for m / n */
    fr_val start, end; /* FR_CROP: float scalars, as fractions of the input */
} fr_resize_axis;

/* `axes` has an entry for each axis of x. Interpolated integers are rounded. */
fr_val fr_resize(fr_builder *b, fr_val x, const fr_resize_axis *axes, fr_resize_options options);

/* floor(size * factor), where the product is rounded to a float of `width` bits first. */
fr_dim fr_size_times(fr_builder *b, fr_dim size, double factor, int width);

/* The same for a float32 scalar. If `scale` is a literal, the result is an expression in
 * `size`; otherwise it is read at run time. */
fr_dim fr_scaled_size(fr_builder *b, fr_dim size, fr_val scale);

#endif
