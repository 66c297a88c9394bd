/* For attention.c and attention_decode.c: which keys a query sees, and how they are stored.
 *
 * The operation is softmax(SCALE * Q K' + BIAS) V, with the result as [BATCHES, QUERIES, HEADS,
 * VALUE_WIDTH]. Each of Q, K, V and BIAS has an _OFFSET, a _BATCH_STEP, a _HEAD_STEP and a
 * _ROW_STEP; Q and K also have a _COLUMN_STEP. V's rows are contiguous, and padded to whole
 * vectors. K and V are float16 if HALF_CACHE. BIAS is transposed: its rows are keys, and
 * BIAS_COLUMN_STEP, between queries, is 0 or 1. GROUP_HEADS query heads share one head of K and V.
 *
 * If CAUSAL, query i sees the keys up to i + CAUSAL_OFFSET, plus its batch's OFFSETS if it
 * HAS_OFFSETS; and only the last WINDOW of those, unless that is 0. If BIAS_HIDES, a bias of
 * HIDING_BIAS or less replaces the score. SOFTCAP and SINKS are as in ops/layers.h. */

#define VALUE_ROW fr_round_up(VALUE_WIDTH, VALUE_VECTORS *FR_LANES)
#define START(x, batch, head) (x##_OFFSET + (batch)*x##_BATCH_STEP + (head)*x##_HEAD_STEP)
#define CACHE_BYTES (HALF_CACHE ? 2 : 4)

FR_INLINE fr_index k_causal_offset(const k_args *a, fr_index batch) {
    return CAUSAL_OFFSET + (HAS_OFFSETS ? ((const int64_t *)a->at[OFFSETS])[batch] : 0);
}

/* The first key that a query sees, and the one after its last. */
FR_INLINE fr_index k_first_seen(const k_args *a, fr_index query, fr_index offset) {
    return WINDOW ? fr_min_index(fr_max_index(query + offset + 1 - WINDOW, 0), KEYS) : 0;
}

FR_INLINE fr_index k_end_seen(const k_args *a, fr_index query, fr_index offset) {
    return CAUSAL ? fr_min_index(fr_max_index(query + offset + 1, 0), KEYS) : KEYS;
}

FR_INLINE float k_sink(const k_args *a, fr_index head) {
    return HAS_SINKS ? ((const float *)a->at[SINKS])[head] : -__builtin_inff();
}

FR_INLINE fr_vec k_scaled(fr_vec product) {
    return SOFTCAP > 0 ? fr_tanh(product * (SCALE / SOFTCAP)) * SOFTCAP : product * SCALE;
}

FR_INLINE fr_vec k_with_bias(fr_vec score, fr_vec bias) {
    return BIAS_HIDES ? fr_blend(bias <= HIDING_BIAS, bias, score + bias) : score + bias;
}

/* `n` neighbours in a row of K or V. */
FR_INLINE fr_vec k_cached(const void *tensor, fr_index at, int n) {
    if (!HALF_CACHE) return fr_load_some((const float *)tensor + at, n);
    const uint16_t *halves = (const uint16_t *)tensor + at;
    return n == FR_LANES ? fr_load_f16(halves) : fr_from_f16(fr_load_some_u16(halves, n));
}

/* Prefetches `width` elements of so many bytes, which may lie outside the tensor. */
FR_INLINE void k_prefetch_row(const void *tensor, fr_index at, fr_index width, int bytes) {
    for (fr_index byte = 0; byte < width * bytes; byte += 64)
        __builtin_prefetch((const void *)((uintptr_t)tensor + at * bytes + byte), 0, 2);
}
