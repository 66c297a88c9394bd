/* Convolutions as files have them: images are [batch, channels, spatial...]. */
#ifndef FR_OPLIB_CONVOLUTION_H
#define FR_OPLIB_CONVOLUTION_H

#include "ops/matmul.h"
#include "ops/window.h"

/* So that a tensor can have two axes for each, and three more. */
enum { FR_MAX_SPATIAL = (FR_MAX_RANK - 3) / 2 };

/* Whether x has a batch, channels and from 1 to FR_MAX_SPATIAL more axes. */
bool fr_expect_image(fr_builder *b, fr_val x);

/* Whether there is an entry for each of `axes` axes, and all are in range. The composites here and
 * in oplib/pooling.h ask this themselves. */
bool fr_expect_window(fr_builder *b, int axes, fr_ints taps, const fr_window *window);

/* The sizes from the third on. */
fr_shape fr_spatial_sizes(fr_val x);

/* The same for weights, which must be static. */
fr_ints fr_filter_taps(fr_builder *b, fr_val w);

/* The distance that a window covers. */
static inline int64_t fr_window_extent(int64_t taps, int64_t dilation) {
    return (taps - 1) * dilation + 1;
}

/* How many windows fit along each axis. */
fr_shape fr_window_counts(fr_builder *b, const fr_shape *sizes, fr_ints taps,
                          const fr_window *window);

/* Halves `total` between the two sides of an axis; an odd one goes before or after. */
void fr_share_padding(fr_window *window, int axis, fr_dim total, bool odd_before);

/* Sets the padding under which each axis gives ceil(size / stride) results. */
void fr_pad_to_same(fr_builder *b, fr_val x, fr_ints taps, bool odd_before, fr_window *window);

/* From [output channels, input channels / groups, taps...] to the layout of fr_conv. */
fr_val fr_filter_last(fr_builder *b, fr_val w);

/* `w` is as for fr_filter_last. `bias` is NULL or [output channels], here and below. */
fr_val fr_convolve(fr_builder *b, fr_val x, fr_val w, fr_val bias, fr_conv_attrs attrs);

/* `w` is [input channels, output channels / groups, taps...]. Input i and tap k add to the result
 * at i * stride + k * dilation - before, and it has the spatial `sizes`; `after` plays no part. */
fr_val fr_convolve_transposed(fr_builder *b, fr_val x, fr_val w, fr_val bias, fr_conv_attrs attrs,
                              fr_shape sizes);

/* Each window as a column: [batch, channels * taps, windows]. */
fr_val fr_im2col(fr_builder *b, fr_val x, fr_ints taps, const fr_window *window);

/* The transpose of that: sums the columns into an image of the spatial `sizes`. */
fr_val fr_col2im(fr_builder *b, fr_val columns, fr_shape sizes, fr_ints taps,
                 const fr_window *window);

/* Between [batch, channels * block², h, w] and [batch, channels, h * block, w * block]. The
 * channels vary fastest, or with `channels_outer` (PyTorch's pixel shuffle) slowest. */
fr_val fr_depth_to_space(fr_builder *b, fr_val x, int64_t block, bool channels_outer);
fr_val fr_space_to_depth(fr_builder *b, fr_val x, int64_t block, bool channels_outer);

#endif
