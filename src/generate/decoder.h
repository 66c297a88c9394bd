/* Runs a generator's models for one sequence: feeds their inputs, and holds the caches. */
#ifndef FR_GENERATE_DECODER_H
#define FR_GENERATE_DECODER_H

#include "generate/generator.h"

typedef struct fr_decoder fr_decoder;

fr_status fr_decoder_new(const fr_generator *g, fr_decoder **decoder, fr_error *err);
void fr_decoder_free(fr_decoder *d); /* NULL is ignored */

/* As fr_sequence_context. */
fr_context *fr_decoder_context(const fr_decoder *d, int index);

/* Runs the encoder, whose result the steps after it attend to. */
fr_status fr_encode_prompt(fr_decoder *d, const int32_t *tokens, int64_t count, fr_error *err);

/* Runs the decoder on `count` new tokens, after the first `past` of those that it has been given.
 * Unless the generator `can_rewind`, that is all of them or none, and none after a failure. The
 * logits last until the next step. */
fr_status fr_decode_step(fr_decoder *d, const int32_t *tokens, int64_t count, int64_t past,
                         const fr_array **logits, fr_error *err);

#endif
