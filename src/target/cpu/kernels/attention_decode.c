/* For attention.c: attention for at most FEW_QUERIES queries, as in generating a token. Reading the
 * keys and values bounds that, so SHARING query heads of a group take one pass over them, and the
 * keys lie across the lanes of the scores. Q and K have contiguous rows.
 *
 * Threads share the keys in chunks, whose results are joined afterwards. The chunks do not depend
 * on the number of threads, so neither does the result. PARTIALS has a row for each batch, query,
 * head and chunk: the weighted values, then the greatest score, and the sum of the weights. */

#define DECODES
#define CHUNKS fr_ceil_div(KEYS, CHUNK)
#define PARTIAL_ROW (VALUE_ROW + FR_LANES)

typedef struct {
    fr_index batch, query, head; /* the first of the heads */
    fr_index first, count;       /* of the keys */
    fr_index keys, values;       /* where the first one's rows start */
} k_chunk;

FR_INLINE float *k_partial(const k_args *a, fr_index batch, fr_index query, fr_index head,
                           fr_index chunk) {
    return (float *)a->at[PARTIALS] +
           (((batch * QUERIES + query) * HEADS + head) * CHUNKS + chunk) * PARTIAL_ROW;
}

/* The scores of one head for a vector of keys. Lanes past the chunk's end get minus infinity. */
FR_INLINE fr_vec k_score_keys(const k_args *a, const k_chunk *c, fr_index head, fr_index t) {
    const float *q = (const float *)a->at[Q] + START(Q, c->batch, head) + c->query * Q_ROW_STEP;
    const int valid = (int)fr_min_index(c->count - t, FR_LANES);
    fr_vec each[FR_LANES];
    FR_UNROLLED (l, FR_LANES) each[l] = fr_splat(0);
    FR_ALONG(i, n, KEY_WIDTH, {
        const fr_vec query = fr_load_some(q + i, n);
        fr_index at = c->keys + t * K_ROW_STEP + i;
        FR_UNROLLED (l, FR_LANES) {
            each[l] = fr_fma(query, k_cached(a->at[K], at, n), each[l]);
            at += l + 1 < valid ? K_ROW_STEP : 0;
        }
    });
    FR_REDUCE_EACH(each, fr_sum);
    fr_vec score = k_scaled(each[0]);
    if (HAS_BIAS) {
        const float *bias = (const float *)a->at[BIAS] + START(BIAS, c->batch, head) +
                            c->query * BIAS_COLUMN_STEP + (c->first + t) * BIAS_ROW_STEP;
        score = k_with_bias(score, fr_load_every(bias, BIAS_ROW_STEP, valid));
    }
    return fr_first(score, valid, -__builtin_inff());
}

/* Turns one head's scores into weights, and notes their maximum and sum. */
FR_INLINE void k_weigh(float *scores, fr_index count, float *notes) {
    fr_vec maximum = fr_splat(-__builtin_inff()), sum = fr_splat(0);
    for (fr_index t = 0; t < count; t += FR_LANES)
        maximum = fr_at_least(maximum, fr_load(scores + t));
    notes[0] = fr_lane_max(maximum);
    const float shift = notes[0] == -__builtin_inff() ? 0 : notes[0];
    for (fr_index t = 0; t < count; t += FR_LANES) {
        const fr_vec weights = fr_exp_bounded(fr_load(scores + t) - shift);
        fr_store(scores + t, weights);
        sum += weights;
    }
    notes[1] = fr_lane_sum(sum);
}

/* Meanwhile, the keys of the next chunk are prefetched. */
FR_INLINE void k_mix(const k_args *a, const k_chunk *c, float weights[][CHUNK], float *to,
                     fr_index column) {
    fr_tile sum;
    fr_tile_clear(sum, SHARING, VALUE_VECTORS);
    for (fr_index t = 0; t < c->count; t++) {
        if (column == 0)
            k_prefetch_row(a->at[K], c->keys + (c->count + t) * K_ROW_STEP, KEY_WIDTH, CACHE_BYTES);
        FR_UNROLLED (v, VALUE_VECTORS) {
            const fr_vec value =
                k_cached(a->at[V], c->values + t * V_ROW_STEP + column + v * FR_LANES, FR_LANES);
            FR_UNROLLED (r, SHARING) sum[r][v] = fr_add_scaled(sum[r][v], value, weights[r][t]);
        }
    }
    fr_tile_store(sum, SHARING, VALUE_VECTORS, to + column, CHUNKS * PARTIAL_ROW);
}

FR_INLINE void k_attend_chunk(const k_args *a, const k_chunk *c, fr_index chunk) {
    float scores[SHARING][CHUNK], *to = k_partial(a, c->batch, c->query, c->head, chunk);
    for (fr_index t = 0; t < c->count; t += FR_LANES) {
#pragma GCC unroll 1
        for (int r = 0; r < SHARING; r++) {
            for (fr_index key = t + r; key < t + FR_LANES; key += SHARING)
                k_prefetch_row(a->at[V], c->values + key * V_ROW_STEP, VALUE_WIDTH, CACHE_BYTES);
            fr_store(scores[r] + t, k_score_keys(a, c, c->head + r, t));
        }
    }
#pragma GCC unroll 1
    for (int r = 0; r < SHARING; r++)
        k_weigh(scores[r], c->count, to + r * CHUNKS * PARTIAL_ROW + VALUE_ROW);
    for (fr_index column = 0; column < VALUE_ROW; column += VALUE_VECTORS * FR_LANES)
        k_mix(a, c, scores, to, column);
}

static void k_chunk_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index task = begin; task < end; task++) {
        k_chunk c = {.batch = task};
        const fr_index chunk = fr_next_digit(&c.batch, CHUNKS);
        const fr_index key_head = fr_next_digit(&c.batch, HEADS / GROUP_HEADS);
        const fr_index offset = k_causal_offset(a, c.batch);
        for (c.query = 0; c.query < QUERIES; c.query++) {
            c.first = fr_max_index(chunk * CHUNK, k_first_seen(a, c.query, offset));
            c.count = fr_min_index((chunk + 1) * CHUNK, k_end_seen(a, c.query, offset)) - c.first;
            c.keys = START(K, c.batch, key_head) + c.first * K_ROW_STEP;
            c.values = START(V, c.batch, key_head) + c.first * V_ROW_STEP;
            for (c.head = key_head * GROUP_HEADS;
                 c.count > 0 && c.head < (key_head + 1) * GROUP_HEADS; c.head += SHARING)
                k_attend_chunk(a, &c, chunk);
        }
    }
}

/* Joins the chunks of one query and head. Their maxima are replaced by their factors. */
FR_INLINE void k_join(const k_args *a, fr_index batch, fr_index query, fr_index head) {
    const fr_index offset = k_causal_offset(a, batch), first = k_first_seen(a, query, offset),
                   end = k_end_seen(a, query, offset);
    const fr_index count = end > first ? fr_ceil_div(end, CHUNK) - first / CHUNK : 0;
    float *rows = k_partial(a, batch, query, head, first / CHUNK), *notes = rows + VALUE_ROW;
    float maximum = k_sink(a, head);
    for (fr_index i = 0; i < count; i++)
        if (notes[i * PARTIAL_ROW] > maximum) maximum = notes[i * PARTIAL_ROW];
    if (maximum == -__builtin_inff()) maximum = 0;
    float total = HAS_SINKS ? fr_exp_bounded(fr_splat(k_sink(a, head) - maximum))[0] : 0;
    for (float *note = notes; note < notes + count * PARTIAL_ROW; note += PARTIAL_ROW) {
        note[0] = fr_exp_bounded(fr_splat(note[0] - maximum))[0];
        total += note[0] * note[1];
    }
    const float scale = total == 0 && (ZERO_EMPTY_ROWS || KEYS == 0) ? 0 : 1 / total;
    FR_ALONG(j, n, VALUE_WIDTH, {
        fr_vec sum = fr_splat(0);
        for (fr_index i = 0; i < count * PARTIAL_ROW; i += PARTIAL_ROW)
            sum = fr_fma(fr_splat(notes[i]), fr_load(rows + i + j), sum);
        k_emit(a, batch * QUERIES + query, head * VALUE_WIDTH + j, sum * scale, n);
    });
}

static void k_join_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index task = begin; task < end; task++) {
        fr_index batch = task;
        const fr_index head = fr_next_digit(&batch, HEADS), query = fr_next_digit(&batch, QUERIES);
        k_join(a, batch, query, head);
    }
}

static int k_run_decode(k_args *a) {
    const fr_index rows = BATCHES * QUERIES * HEADS;
    const double keys = WINDOW ? fr_min_index(WINDOW, KEYS) : KEYS;
    const double cycles = (double)rows * keys * (KEY_WIDTH + VALUE_WIDTH) / 8;
    const int status =
        fr_parallel(a->run, k_chunk_tasks, a, BATCHES * (HEADS / GROUP_HEADS) * CHUNKS,
                    fr_override_cost(cycles, SPREAD));
    return status ? status : fr_parallel(a->run, k_join_tasks, a, rows, cycles / CHUNK);
}
