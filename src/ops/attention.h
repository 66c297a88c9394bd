/* The stages of fr_attention as separate functions, for its expansion and for operators that need
 * or change an intermediate result. Tensors are [batch, heads, tokens, width], as in
 * ops/layers.h. */
#ifndef FR_OPS_ATTENTION_H
#define FR_OPS_ATTENTION_H

#include "ops/layers.h"

/* Convert from [batch, tokens, heads * width] to [batch, heads, tokens, width], and back. */
fr_val fr_split_heads(fr_builder *b, fr_val x, int64_t heads);
fr_val fr_merge_heads(fr_builder *b, fr_val x);

/* scale * q k', as [batch, heads, queries, keys]. */
fr_val fr_attention_scores(fr_builder *b, fr_val q, fr_val k, double scale);

/* Soft-caps the scores, unless `cap` is 0. */
fr_val fr_cap_scores(fr_builder *b, fr_val scores, double cap);

/* scores + bias, or the bias alone where `attrs` says that it hides the score. */
fr_val fr_add_bias(fr_builder *b, fr_val scores, fr_val bias, const fr_attention_attrs *attrs);

/* The causal mask: in the row of query i, sets the scores of the keys after i + causal to minus
 * infinity. */
fr_val fr_hide_future(fr_builder *b, fr_val scores, fr_dim causal);

/* The softmax over the keys. */
fr_val fr_attention_weights(fr_builder *b, fr_val scores, bool zero_empty_rows);

/* weights v, as [batch, heads, queries, value width]. */
fr_val fr_attention_mix(fr_builder *b, fr_val weights, fr_val v);

/* Turns a boolean mask into a bias: 0 where `keep` is true, and `hidden` elsewhere. */
fr_val fr_mask_to_bias(fr_builder *b, fr_val keep, fr_dtype dtype, double hidden);

#endif
