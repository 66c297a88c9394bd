/* The geometry of sliding windows, for the strategies of convolution and pooling. A tap is one
 * position of a filter. */
#ifndef FR_TARGET_COMMON_GEOMETRY_H
#define FR_TARGET_COMMON_GEOMETRY_H

#include "ops/addressing.h"
#include "ops/matmul.h"
#include "ops/window.h"
#include "strategy/kernel.h"

/* Adds the parameters IN, OUT, TAPS, STRIDE, DILATION and PAD for each of `axes` ("DHW" or "HW"),
 * as IN_H and so on. An image with fewer spatial axes gets leading axes of size 1. */
void fr_window_parameters(fr_kernel *k, const char *axes, fr_val x, fr_val y, fr_ints taps,
                          const fr_window *window);

/* Returns a padded copy of x, and sets the padding of `window` to zero. */
fr_val fr_materialize_padding(fr_builder *b, fr_val x, fr_val fill, fr_window *window);

/* An estimate of the product of a value's sizes from axis `begin` up to `end`; at least 1. */
int64_t fr_guess_product(fr_val v, int begin, int end);

#endif
