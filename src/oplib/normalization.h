/* Normalisations. Channels are axis 1, and the 16-bit floats compute in float32. */
#ifndef FR_OPLIB_NORMALIZATION_H
#define FR_OPLIB_NORMALIZATION_H

#include "ops/layers.h"

/* The affine map after a normalisation: y * scale + shift. Either may be NULL, or of another float
 * type. */
typedef struct fr_affine {
    fr_val scale, shift;
} fr_affine;

typedef struct fr_moments {
    fr_val mean, variance;
} fr_moments;

/* The mean and variance over `axes`, which stay with size 1. They are float32 for a 16-bit x. With
 * `rms`, the variance is the mean of x², with no mean subtracted. */
fr_moments fr_moments_of(fr_builder *b, fr_val x, fr_axes axes, bool rms);

/* 1 / sqrt(variance + epsilon) */
fr_val fr_inverse_deviation(fr_builder *b, fr_val variance, double epsilon);

/* Batch normalisation, where the moments and the affine map each hold a value for every channel.
 * They are combined into one scale and one shift, which fold if all four are constants. */
fr_val fr_batch_norm(fr_builder *b, fr_val x, fr_moments moments, fr_affine affine, double epsilon);

/* Layer or RMS normalisation over the axes from `axis` on. The affine map broadcasts to x. */
fr_val fr_trailing_norm(fr_builder *b, fr_val x, int axis, fr_affine affine,
                        fr_layer_norm_attrs attrs);

/* Normalises each group of channels of each image. The affine map has a value for every channel. */
fr_val fr_group_norm(fr_builder *b, fr_val x, fr_dim groups, fr_affine affine, double epsilon);

/* x / (bias + alpha * the mean of x² over `size` neighbouring channels)^beta. If `size` is even,
 * the window has one more channel after its centre than before. */
fr_val fr_local_response_norm(fr_builder *b, fr_val x, int64_t size, double alpha, double beta,
                              double bias);

#endif
