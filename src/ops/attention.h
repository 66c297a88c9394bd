/* The steps of fr_attention, for the forms that need what lies between them, and its relatives.
 * Tensors are [batch, heads, tokens, width], as in ops/layers.h. */
#ifndef FR_OPS_ATTENTION_H
#define FR_OPS_ATTENTION_H

#include "ops/layers.h"

/* Between [batch, tokens, heads * width] and [batch, heads, tokens, width]. */
fr_val fr_split_heads(fr_builder *b, fr_val x, int64_t heads);
fr_val fr_merge_heads(fr_builder *b, fr_val x);

/* scale * q k', as [batch, heads, queries, keys]. */
fr_val fr_attention_scores(fr_builder *b, fr_val q, fr_val k, double scale);

/* Minus infinity for the keys after i + causal in the row of query i. */
fr_val fr_hide_future(fr_builder *b, fr_val scores, fr_dim causal);

/* The softmax over the keys. */
fr_val fr_attention_weights(fr_builder *b, fr_val scores, bool zero_empty_rows);

/* weights v, as [batch, heads, queries, value width]. */
fr_val fr_attention_mix(fr_builder *b, fr_val weights, fr_val v);

/* 0 where the boolean `keep` holds, and `hidden` elsewhere. */
fr_val fr_mask_to_bias(fr_builder *b, fr_val keep, fr_dtype dtype, double hidden);

#endif
