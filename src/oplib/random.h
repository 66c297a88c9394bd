/* Random numbers without state: each element is a hash of a seed and its own position, so results
 * depend on neither the order of kernels nor the number of threads. A seed is a uint64 scalar. */
#ifndef FR_OPLIB_RANDOM_H
#define FR_OPLIB_RANDOM_H

#include "ops/compose.h"

/* Derives an independent seed for each value of `stream`. */
fr_val fr_derive_seed(fr_builder *b, fr_val seed, fr_dim stream);

/* These give float64 if `dtype` is that, and otherwise float32. */
fr_val fr_random_uniform(fr_builder *b, fr_val seed, fr_dtype dtype, fr_shape shape); /* [0, 1) */
fr_val fr_random_normal(fr_builder *b, fr_val seed, fr_dtype dtype, fr_shape shape);

/* int64[batch, samples], drawn with replacement from log-probabilities [batch, classes] that need
 * not be normalised. */
fr_val fr_random_classes(fr_builder *b, fr_val seed, fr_val logits, fr_dim samples);

#endif
