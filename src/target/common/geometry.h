/* The sizes and steps of operands, as a kernel's parameters. */
#ifndef FR_TARGET_COMMON_GEOMETRY_H
#define FR_TARGET_COMMON_GEOMETRY_H

#include "ops/addressing.h"
#include "ops/matmul.h"
#include "ops/window.h"
#include "strategy/kernel.h"

/* IN, OUT, TAPS, STRIDE, DILATION and PAD for each of `axes` ("DHW" or "HW"). Those that the image
 * lacks are the first, and have size 1. */
void fr_window_parameters(fr_kernel *k, const char *axes, fr_val x, fr_val y, fr_ints taps,
                          const fr_window *window);

fr_ints fr_conv_taps(const fr_node *conv);
bool fr_window_is_padded(const fr_window *window);

/* x with the window's padding, which the window then loses. */
fr_val fr_take_padding(fr_builder *b, fr_val x, fr_val fill, fr_window *window);

/* A guess at the product of some of a value's sizes; at least 1. */
int64_t fr_guess_product(fr_val v, int begin, int end);

#endif
