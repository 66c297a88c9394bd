/* Linear attention. Tensors are [batch, heads, tokens, width], and the 16-bit floats compute
 * in float32. */
#ifndef FR_OPLIB_LINEAR_ATTENTION_H
#define FR_OPLIB_LINEAR_ATTENTION_H

#include "ops/table.h"

/* For each token in turn, with a state S[key width, value width] for each key head:
 *
 *   S = exp(decay) S;   u = rate (v - k S), or v without a rate;   S = S + k' u;   result = q S */
typedef struct fr_linear_attention_operands {
    fr_val q, k, v; /* as for fr_attention */
    fr_val state;   /* [batch, key heads, key width, value width], or NULL for zeros */
    fr_val decay;   /* broadcasts to k, or NULL */
    fr_val rate;    /* broadcasts to [batch, key heads, tokens, 1], or NULL */
} fr_linear_attention_operands;

/* Returns the result for each token, and leaves the last state in `*state`. Unless it is NULL,
 * `*history` gets the state after each token, as [batch, tokens, key heads, key width, value
 * width]. */
fr_val fr_linear_attention(fr_builder *b, fr_linear_attention_operands in, double scale,
                           fr_val *state, fr_val *history);

#endif
