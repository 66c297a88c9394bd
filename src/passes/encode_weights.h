/* Narrows float32 weights to the format that the user chose, from the weights alone. */
#ifndef FR_PASSES_ENCODE_WEIGHTS_H
#define FR_PASSES_ENCODE_WEIGHTS_H

#include "ops/coded.h"

enum { FR_ENCODED_BLOCK = 32 }; /* the weights that share a scale */

/* `rows` is a float32 constant with its depth along the last axis. False if the format cannot hold
 * it, as with an infinity among integers, a weight beyond float16's range, or weights that are all
 * too small for it. */
bool fr_encode_weights(fr_builder *b, fr_val rows, fr_weight_format format, fr_coded *coded);

#endif
