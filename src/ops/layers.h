/* The composite operators for common layers. Each stays one node until lowering, so that a target
 * can give it a kernel; otherwise it is expanded. They take any float type, and the 16-bit ones
 * compute in float32. */
#ifndef FR_OPS_LAYERS_H
#define FR_OPS_LAYERS_H

#include "ops/table.h"

typedef struct fr_softmax_attrs {
    int axis;
    bool log;
} fr_softmax_attrs;

typedef struct fr_layer_norm_attrs {
    double epsilon;
    bool rms; /* RMS norm: the mean is not subtracted */
} fr_layer_norm_attrs;

typedef struct fr_gelu_attrs {
    bool tanh_form;
} fr_gelu_attrs;

typedef struct fr_attention_attrs {
    double scale;
    fr_dim causal;        /* if not NULL, query i sees only the keys up to i + causal */
    bool zero_empty_rows; /* a query whose scores are all minus infinity gives 0, not NaN */
    bool bias_hides;      /* a bias of fr_hiding_bias or less replaces the score, even a NaN */
    double hiding_bias;   /* negative; or 0, which stands for FR_HIDING_BIAS */
    double softcap;       /* if positive, a score s becomes softcap * tanh(s / softcap) */
    int window;           /* if positive, a query sees only the last so many of its causal keys */
} fr_attention_attrs;

#define FR_HIDING_BIAS (-1e30f)

static inline double fr_hiding_bias(const fr_attention_attrs *attrs) {
    return attrs->hiding_bias < 0 ? attrs->hiding_bias : FR_HIDING_BIAS;
}

fr_val fr_softmax(fr_builder *b, fr_val x, int axis, bool log);

/* (x - mean) / sqrt(variance + epsilon) along the last axis. The caller scales and shifts it, and
 * fusion puts that back in the same kernel. */
fr_val fr_layer_norm(fr_builder *b, fr_val x, double epsilon, bool rms);

fr_val fr_gelu(fr_builder *b, fr_val x, bool tanh_form);

/* softmax(scale * q k' + bias) v, as [batch, heads, queries, value width].
 *
 * q is [batch, heads, queries, width], k is [batch, key heads, keys, width] and v is [batch, key
 * heads, keys, value width]. Each key head serves heads / key heads consecutive heads. `bias` is
 * NULL, or has rank 4 and broadcasts to [batch, heads, queries, keys]. */
fr_val fr_attention(fr_builder *b, fr_val q, fr_val k, fr_val v, fr_val bias,
                    fr_attention_attrs attrs);

/* The optional operands of attention. The node has all three, or only the first. */
typedef struct fr_attention_extras {
    fr_val bias;
    fr_val offsets; /* int64[batch], added to `causal` for each row of the batch */
    fr_val sinks;   /* [heads]: a score that joins each softmax, but has no value */
} fr_attention_extras;

fr_val fr_attention_with(fr_builder *b, fr_val q, fr_val k, fr_val v, fr_attention_extras extras,
                         fr_attention_attrs attrs);

static inline fr_attention_extras fr_extras_of(const fr_node *attention) {
    const fr_val *in = attention->in;
    return attention->n_in > 4 ? (fr_attention_extras){in[3], in[4], in[5]}
                               : (fr_attention_extras){in[3]};
}

#endif
