/* Linear quantisation: a real value is (q - zero) * scale.
 *
 * Each operator stays one node until lowering, so that a target can give it a kernel. Their nodes
 * have no absent operand: the functions below supply a scalar 0 for a `zero` that is NULL. */
#ifndef FR_OPS_QUANTIZED_H
#define FR_OPS_QUANTIZED_H

#include "ops/matmul.h"
#include "ops/window.h"

/* round(x / scale) + zero, with ties to even, saturated to `to`. x and scale share a float type;
 * scale and zero broadcast to x. If `to` is int8 or uint8, this adds one node, quantize(x, scale,
 * zero); other types are built from primitives. A float type `to` rounds as fr_convert does, with
 * `saturate`. zero has type `to`, or the type that fr_unpack gives for it. */
fr_val fr_quantize(fr_builder *b, fr_val x, fr_val scale, fr_val zero, fr_dtype to, bool saturate);

/* (x - zero) * scale, in scale's float type. zero has x's type; scale and zero broadcast to x. For
 * int32 and integers of up to 8 bits, this adds one node, dequantize(x, scale, zero); those
 * narrower than a byte are unpacked first. */
fr_val fr_dequantize(fr_builder *b, fr_val x, fr_val scale, fr_val zero);

/* (x - x_zero) times (y - y_zero), exactly, as int32. x and y are int8 or uint8, each with a zero
 * of its type, and have the shapes of fr_matmul. x_zero broadcasts to [..., m, 1] and y_zero to
 * [..., 1, n]. The node's operands are in this order. */
fr_val fr_integer_matmul(fr_builder *b, fr_val x, fr_val y, fr_val x_zero, fr_val y_zero);

/* The integer form of fr_conv. x_zero is a scalar, and is also the value of the padding; w_zero
 * broadcasts to [output channels]. */
fr_val fr_integer_conv(fr_builder *b, fr_val x, fr_val w, fr_val x_zero, fr_val w_zero,
                       fr_conv_attrs attrs);

typedef struct fr_quantized {
    fr_val q, scale, zero;
} fr_quantized;

/* Quantises a float32 x to uint8, with a scalar scale and zero point that cover both its range and
 * 0. The ends of that range come from one node, extremes(x), of type float32[2]. */
fr_quantized fr_quantize_dynamically(fr_builder *b, fr_val x);

/* Reshapes a scale or zero point so that it broadcasts to `shape`. A single element applies to the
 * whole tensor, and a vector applies along `axis`; with a positive `block`, each element covers
 * that many along `axis`. A storage type is unpacked. NULL stays NULL. */
fr_val fr_spread_parameter(fr_builder *b, fr_val parameter, const fr_shape *shape, int axis,
                           int64_t block);

#endif
