/* Signal processing: Fourier transforms, cosine windows and mel filters. All compute in float64, so
 * that a small component beside a large one is still right to the last bits of a float32.
 *
 * A signal's last axis has size 1 if it is real, or 2 for real and imaginary parts. */
#ifndef FR_OPLIB_SIGNAL_H
#define FR_OPLIB_SIGNAL_H

#include "ops/table.h"

/* The discrete Fourier transform along `axis`, with the signal cut or padded to `length`. A forward
 * one-sided transform gives only the first length / 2 + 1 frequencies; an inverse one takes those
 * and gives a real signal. The cost for each element is about the sum of the length's prime
 * factors. */
fr_val fr_dft(fr_builder *b, fr_val x, int axis, fr_dim length, bool inverse, bool one_sided);

/* The short-time Fourier transform, from [batch, samples, parts] to [batch, frames, frequencies,
 * 2]. `window` is NULL or [length]. */
fr_val fr_stft(fr_builder *b, fr_val x, fr_dim step, fr_dim length, fr_val window, bool one_sided);

/* float64[size]: the sum of terms[k] * cos(2 pi k i / period). */
fr_val fr_cosine_window(fr_builder *b, fr_dim size, fr_dim period, const double terms[3]);

/* The mel filter bank, float64[dft_length / 2 + 1, bands]: triangles that are evenly spaced in
 * mels, with their corners on whole bins. `sample_rate`, `low` and `high` are scalars, in hertz. */
fr_val fr_mel_weights(fr_builder *b, fr_dim bands, fr_dim dft_length, fr_val sample_rate,
                      fr_val low, fr_val high);

#endif
