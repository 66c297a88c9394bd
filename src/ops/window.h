/* The primitives that slide a window over images: convolution and pooling.
 *
 * Images are channels-last here: [batch, spatial..., channels]. Importers wrap these operators in
 * transposes, and the layout pass removes the ones that meet. */
#ifndef FR_OPS_WINDOW_H
#define FR_OPS_WINDOW_H

#include "ops/reduce.h"

/* How a window slides. Each member has an entry for every spatial axis, and padding is not
 * negative. An axis of `size` gives (size + before + after - dilation * (taps - 1) - 1) / stride +
 * 1 results, where `taps` is the window's size. */
typedef struct fr_window {
    fr_ints strides, dilations;
    fr_shape before, after;
} fr_window;

bool fr_window_is_padded(const fr_window *window);

typedef struct fr_conv_attrs {
    fr_window window;
    int groups;
} fr_conv_attrs;

typedef struct fr_pool_attrs {
    fr_window window;
    fr_ints taps;
    fr_reduction kind; /* max or sum */
} fr_pool_attrs;

/* `w` is [taps..., input channels / groups, output channels], with static taps. Padding is zeros.
 * The node needs static channels too; without them, a product of patches is built in its place. */
fr_val fr_conv(fr_builder *b, fr_val x, fr_val w, fr_conv_attrs attrs);

/* The size of a convolution's filter along each spatial axis. */
fr_ints fr_conv_taps(const fr_node *conv);

/* Whether a convolution is a plain product: 1x1, with no stride, padding or groups. */
bool fr_is_pointwise(const fr_node *conv);

/* Pools each window. Padding is ignored, as if it held the reduction's identity. */
fr_val fr_pool(fr_builder *b, fr_val x, fr_pool_attrs attrs);

/* Every window of x padded with `fill`, as a view: [batch, results..., taps..., channels]. */
fr_val fr_windows(fr_builder *b, fr_val x, fr_val fill, fr_ints taps, const fr_window *window);

/* Transpose from [batch, channels, spatial...] to [batch, spatial..., channels], and back. */
fr_val fr_channels_last(fr_builder *b, fr_val x);
fr_val fr_channels_first(fr_builder *b, fr_val x);

/* The type that fr_channels_first gives. */
fr_type fr_in_planes(fr_type image);

#endif
