/* Pooling in the layout of model files: images are [batch, channels, spatial...]. */
#ifndef FR_OPLIB_POOLING_H
#define FR_OPLIB_POOLING_H

#include "oplib/convolution.h"

typedef struct fr_pooling {
    fr_window window;
    fr_ints taps;
    /* Rounds the number of windows up, so the last may overhang the padding. It must still start
     * within the image or the padding before it. */
    bool ceil_mode;
    /* Lets a lone window overhang an image that is too small for it, by less than a stride. */
    bool admits_small;
    bool counts_overhang; /* an average that counts padding counts any overhang too */
} fr_pooling;

fr_val fr_max_pool(fr_builder *b, fr_val x, fr_pooling p);

/* Where each maximum first occurs, as an int64 row-major position within its channel's plane. */
fr_val fr_max_pool_positions(fr_builder *b, fr_val x, fr_pooling p);

fr_val fr_sum_pool(fr_builder *b, fr_val x, fr_pooling p);

/* `count_padding` says whether padding counts towards a window's size.  */
fr_val fr_average_pool(fr_builder *b, fr_val x, fr_pooling p, bool count_padding);

fr_val fr_lp_pool(fr_builder *b, fr_val x, fr_pooling p, double order);

/* The p-norm over `axes`, which stay with size 1. */
fr_val fr_lp_norm(fr_builder *b, fr_val x, fr_axes axes, double order);

#endif
