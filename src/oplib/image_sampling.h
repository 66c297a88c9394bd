/* Reading images, [batch, channels, spatial...], at coordinates that are data. The 16-bit floats
 * compute in float32. */
#ifndef FR_OPLIB_IMAGE_SAMPLING_H
#define FR_OPLIB_IMAGE_SAMPLING_H

#include "oplib/convolution.h"

typedef enum fr_interpolation { FR_NEAREST, FR_LINEAR, FR_CUBIC } fr_interpolation;

/* What lies outside an image. */
typedef enum fr_border { FR_BORDER_ZEROS, FR_BORDER_EDGE, FR_BORDER_REFLECTION } fr_border;

/* The weight of a pixel at a signed distance from the point that is read, for FR_LINEAR or
 * FR_CUBIC. `a` is the cubic's slope at distance 1. */
fr_val fr_interpolation_weight(fr_builder *b, fr_interpolation kind, fr_val distance, double a);

/* The distance from which that weight is zero. */
static inline int fr_interpolation_radius(fr_interpolation kind) {
    return kind == FR_CUBIC ? 2 : 1;
}

/* `grid` is [batch, results..., axes], with the last axis's coordinate first. -1 and 1 are the
 * image's edges, or with `align_corners` the centres of its outer pixels. */
fr_val fr_grid_sample(fr_builder *b, fr_val x, fr_val grid, fr_interpolation kind, fr_border border,
                      bool align_corners);

/* Such a grid, for the spatial `sizes`, under the maps theta[batch, axes, axes + 1]. */
fr_val fr_affine_grid(fr_builder *b, fr_val theta, fr_shape sizes, bool align_corners);

typedef struct fr_deformation {
    fr_val offsets; /* [batch, groups * taps * axes, results...] */
    fr_val mask;    /* [batch, groups * taps, results...], or NULL */
    int groups;     /* of input channels that move together */
} fr_deformation;

/* fr_convolve, with each tap of each window moved by its offset and weighted by its mask. */
fr_val fr_convolve_deformed(fr_builder *b, fr_val x, fr_val w, fr_val bias, fr_conv_attrs attrs,
                            fr_deformation deformation);

typedef struct fr_region_options {
    int64_t height, width; /* of the result */
    double scale;          /* from the regions' units to pixels */
    int64_t samples;       /* along each axis of a bin; 0 for one to each pixel */
    bool half_pixel;       /* pixel centres are at halves; otherwise a region is at least 1 wide */
    bool maximum;          /* the largest weighted pixel, and not the mean of the samples */
} fr_region_options;

/* Resamples each of regions[count, 4], which are (x1, y1, x2, y2), from the image that
 * images[count] names. The result is [count, channels, height, width]. */
fr_val fr_roi_align(fr_builder *b, fr_val x, fr_val regions, fr_val images,
                    fr_region_options options);

/* The same, but for the largest pixel in each bin, or 0. Takes only the first three options. */
fr_val fr_roi_max_pool(fr_builder *b, fr_val x, fr_val regions, fr_val images,
                       fr_region_options options);

#endif
