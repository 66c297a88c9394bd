/* Linear quantisation: a real value is (q - zero) * scale.
 *
 * The operators stay whole until the target has had its chance at them. No operand of theirs
 * is absent: the functions below supply a scalar 0 for a `zero` that is NULL. */
#ifndef FR_OPS_QUANTIZED_H
#define FR_OPS_QUANTIZED_H

#include "ops/matmul.h"
#include "ops/window.h"

/* round(x / scale) + zero, with ties to even, saturated to `to`. x and scale share a float type;
 * scale and zero broadcast to x. Only where `to` is int8 or uint8 is the result one node,
 * quantize(x, scale, zero). Float types `to` round as fr_convert does, with `saturate`; zero has
 * type `to`, or has been through fr_unpack. */
fr_val fr_quantize(fr_builder *b, fr_val x, fr_val scale, fr_val zero, fr_dtype to, bool saturate);

/* (x - zero) * scale, in scale's float type. zero has x's type; scale and zero broadcast to x.
 * Integers of up to 8 bits and int32 give one node, dequantize(x, scale, zero), in which the
 * narrower ones have been through fr_unpack. */
fr_val fr_dequantize(fr_builder *b, fr_val x, fr_val scale, fr_val zero);

/* (x - x_zero) times (y - y_zero), exactly, as int32. x and y are int8 or uint8, each with a zero
 * of its type, and have the shapes of fr_matmul. x_zero broadcasts to [..., m, 1] and y_zero to
 * [..., 1, n]. The node's operands are in this order. */
fr_val fr_integer_matmul(fr_builder *b, fr_val x, fr_val y, fr_val x_zero, fr_val y_zero);

/* The same for fr_conv. x_zero is a scalar, and is what the padding holds; w_zero broadcasts to
 * [output channels]. */
fr_val fr_integer_conv(fr_builder *b, fr_val x, fr_val w, fr_val x_zero, fr_val w_zero,
                       fr_conv_attrs attrs);

typedef struct fr_quantized {
    fr_val q, scale, zero;
} fr_quantized;

/* float32 x as uint8, with the scalar scale and zero that cover its range and 0. The ends of that
 * range are one node, extremes(x), of type float32[2]. */
fr_quantized fr_quantize_dynamically(fr_builder *b, fr_val x);

/* Lays out a scale or zero so that it broadcasts to `shape`: one element is for the whole tensor,
 * a vector is for `axis`, and with a positive `block` each element is for that many along `axis`.
 * It goes through fr_unpack. NULL stays NULL. */
fr_val fr_spread_parameter(fr_builder *b, fr_val parameter, const fr_shape *shape, int axis,
                           int64_t block);

#endif
