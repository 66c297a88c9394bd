/* softmax(SCALE * Q K' + BIAS) V, with the result as [BATCHES, QUERIES, HEADS, VALUE_WIDTH].
 *
 * Each of Q, K, V and BIAS has an _OFFSET, a _BATCH_STEP, a _HEAD_STEP and a _ROW_STEP; Q and K
 * also have a _COLUMN_STEP. V's rows are contiguous, and padded to whole vectors. BIAS is
 * transposed: its rows are keys, and BIAS_COLUMN_STEP, between queries, is 0 or 1. GROUP_HEADS
 * query heads share one head of K and V. If CAUSAL, query i sees the keys up to i + CAUSAL_OFFSET.
 * If BIAS_HIDES, a bias of HIDING_BIAS or less replaces the score.
 *
 * A task is a panel of one head's queries. The queries lie across the lanes, so keys and values are
 * read in place, and maxima and sums need no reduction across a vector. The softmax is online: keys
 * come in blocks of KEY_BLOCK, and the result so far is rescaled when a block raises the maximum,
 * so only one block's scores are ever stored. */

#define WIDTH (VECTORS * FR_LANES)
#define VALUE_ROW fr_round_up(VALUE_WIDTH, VALUE_VECTORS *FR_LANES)
#define START(x, batch, head) (x##_OFFSET + (batch)*x##_BATCH_STEP + (head)*x##_HEAD_STEP)

FR_DEFINE_TILE_ADD(k_tile_add, UNROLL, float, fr_add_scaled)

typedef struct {
    const float *keys, *values, *bias;
    float *queries, *scores, *results;
    fr_index first_query, count, first_key;
    fr_vec maximum[VECTORS], sum[VECTORS], rescale[VECTORS];
} k_panel;

FR_INLINE fr_vec k_biased_score(const k_args *a, const k_panel *p, fr_vec score, fr_index key,
                                int v) {
    fr_index query = fr_min_index(v * FR_LANES, p->count - 1);
    score *= SCALE;
    if (HAS_BIAS) {
        const float *bias = p->bias + key * BIAS_ROW_STEP + query * BIAS_COLUMN_STEP;
        int count = (int)fr_min_index(p->count - query, FR_LANES);
        fr_vec added = BIAS_COLUMN_STEP ? fr_load_some(bias, count) : fr_splat(*bias);
        score = BIAS_HIDES ? fr_blend(added <= HIDING_BIAS, added, score + added) : score + added;
    }
    if (!CAUSAL) return score;
    fr_index masked_lanes = fr_min_index(
        fr_max_index(key - CAUSAL_OFFSET - p->first_query - v * FR_LANES, 0), FR_LANES);
    return fr_blend(fr_lane_numbers() < (int32_t)masked_lanes, fr_splat(-__builtin_inff()), score);
}

FR_INLINE void k_score(const k_args *a, k_panel *p, fr_index keys, int vectors) {
    for (fr_index t = 0; t < keys; t += ROWS) {
        fr_tile sum;
        const float *x[FR_TILE_ROWS];
        fr_tile_rows(x, ROWS, (int)fr_min_index(keys - t, ROWS),
                     p->keys + (p->first_key + t) * K_ROW_STEP, K_ROW_STEP);
        fr_tile_clear(sum, ROWS, vectors);
        k_tile_add(sum, ROWS, vectors, x, K_COLUMN_STEP, p->queries, WIDTH, KEY_WIDTH, NULL);
        fr_tile_store(sum, ROWS, vectors, p->scores + t * WIDTH, WIDTH);
    }
}

/* Turns a block's scores into unnormalised weights, and updates the running maximum and sum. While
 * all of a query's scores are minus infinity, 0 is subtracted in place of the maximum, to avoid a
 * NaN. */
FR_INLINE void k_softmax_block(const k_args *a, k_panel *p, fr_index keys, int vectors) {
    fr_vec maximum[VECTORS], sum[VECTORS];
    FR_UNROLLED (v, vectors) maximum[v] = p->maximum[v];
    for (fr_index t = 0; t < keys; t++) {
        FR_UNROLLED (v, vectors) {
            float *score = p->scores + t * WIDTH + v * FR_LANES;
            fr_vec biased = k_biased_score(a, p, fr_load(score), p->first_key + t, v);
            fr_store(score, biased);
            maximum[v] = fr_at_least(maximum[v], biased);
        }
    }
    FR_UNROLLED (v, vectors) {
        fr_vec before = p->maximum[v];
        p->maximum[v] = maximum[v];
        maximum[v] = fr_blend(maximum[v] == -__builtin_inff(), fr_splat(0), maximum[v]);
        p->rescale[v] = fr_exp_bounded(before - maximum[v]);
        sum[v] = fr_splat(0);
    }
    for (fr_index t = 0; t < keys; t++) {
        FR_UNROLLED (v, vectors) {
            float *score = p->scores + t * WIDTH + v * FR_LANES;
            fr_vec weight = fr_exp_bounded(fr_load(score) - maximum[v]);
            fr_store(score, weight);
            sum[v] += weight;
        }
    }
    FR_UNROLLED (v, vectors) p->sum[v] = fr_fma(p->sum[v], p->rescale[v], sum[v]);
}

FR_INLINE void k_add_values_tile(int rows, const k_args *a, k_panel *p, fr_index query,
                                 fr_index column, fr_index keys) {
    fr_tile sum;
    const float *x[FR_TILE_ROWS];
    float *results = p->results + query * VALUE_ROW + column;
    fr_tile_clear(sum, rows, VALUE_VECTORS);
    if (p->first_key > 0) {
        fr_tile_load(sum, rows, VALUE_VECTORS, results, VALUE_ROW);
        FR_UNROLLED (r, rows)
            FR_UNROLLED (v, VALUE_VECTORS) sum[r][v] *= ((const float *)p->rescale)[query + r];
    }
    fr_tile_rows(x, rows, rows, p->scores + query, 1);
    k_tile_add(sum, rows, VALUE_VECTORS, x, WIDTH, p->values + p->first_key * V_ROW_STEP + column,
               V_ROW_STEP, keys, NULL);
    fr_tile_store(sum, rows, VALUE_VECTORS, results, VALUE_ROW);
}

/* Adds the block's values, times their weights, to the results. VALUE_ROWS divides FR_LANES, so a
 * tile reads only weights that have been computed. */
FR_INLINE void k_add_values(const k_args *a, k_panel *p, fr_index keys) {
    for (fr_index column = 0; column < VALUE_ROW; column += VALUE_VECTORS * FR_LANES) {
        if (p->count == 1)
            k_add_values_tile(1, a, p, 0, column, keys);
        else
            for (fr_index query = 0; query < p->count; query += VALUE_ROWS)
                k_add_values_tile(VALUE_ROWS, a, p, query, column, keys);
    }
}

FR_INLINE void k_attend(const k_args *a, k_panel *p) {
    fr_index visible_keys =
        CAUSAL ? fr_min_index(KEYS, p->first_query + p->count + CAUSAL_OFFSET) : KEYS;
    int vectors = (int)fr_ceil_div(p->count, FR_LANES);
    FR_UNROLLED (v, VECTORS) p->maximum[v] = fr_splat(-__builtin_inff()), p->sum[v] = fr_splat(0);
    p->first_key = 0;
    do {
        fr_index keys = fr_min_index(fr_max_index(visible_keys, 0) - p->first_key, KEY_BLOCK);
        FR_UNROLLED (v, VECTORS) {
            if (v + 1 != (QUERIES % WIDTH == 0 ? VECTORS : vectors)) continue;
            k_score(a, p, keys, v + 1);
            k_softmax_block(a, p, keys, v + 1);
        }
        k_add_values(a, p, keys);
        p->first_key += KEY_BLOCK;
    } while (p->first_key < visible_keys);
}

FR_INLINE void k_finish(const k_args *a, k_panel *p, fr_index batch, fr_index head) {
    FR_UNROLLED (v, VECTORS)
        p->sum[v] = fr_blend((p->sum[v] == 0) & -(ZERO_EMPTY_ROWS || KEYS == 0), fr_splat(0),
                             1 / p->sum[v]);
    for (fr_index query = 0; query < p->count; query++) {
        fr_index row = batch * QUERIES + p->first_query + query;
        const float *result = p->results + query * VALUE_ROW,
                    scale = ((const float *)p->sum)[query];
        FR_ALONG(i, n, VALUE_WIDTH,
                 k_emit(a, row, head * VALUE_WIDTH + i, fr_load(result + i) * scale, n));
    }
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index task = begin; task < end; task++) {
        fr_index batch = task, first = fr_next_digit(&batch, fr_ceil_div(QUERIES, WIDTH)) * WIDTH;
        fr_index head = fr_next_digit(&batch, HEADS),
                 key_head = fr_plain_div(head, fr_max_index(GROUP_HEADS, 1));
        k_panel p;
        p.keys = (const float *)a->at[K] + START(K, batch, key_head);
        p.values = (const float *)a->at[V] + START(V, batch, key_head);
        p.bias = HAS_BIAS ? (const float *)a->at[BIAS] + START(BIAS, batch, head) +
                                first * BIAS_COLUMN_STEP
                          : NULL;
        p.scores = scratch;
        p.queries = p.scores + (KEY_BLOCK + ROWS) * WIDTH;
        p.results = p.queries + KEY_WIDTH * WIDTH;
        p.first_query = first;
        p.count = fr_min_index(QUERIES - first, WIDTH);
        for (fr_index j = 0; j < p.count; j += FR_LANES)
            fr_pack_vector(
                p.queries + j, WIDTH,
                (const float *)a->at[Q] + START(Q, batch, head) + (first + j) * Q_ROW_STEP,
                Q_COLUMN_STEP, Q_ROW_STEP, KEY_WIDTH, (int)fr_min_index(p.count - j, FR_LANES));
        k_attend(a, &p);
        k_finish(a, &p, batch, head);
    }
}

static int k_run(k_args *a) {
    fr_index tasks = BATCHES * HEADS * fr_ceil_div(QUERIES, WIDTH);
    fr_index floats = (KEY_BLOCK + ROWS + KEY_WIDTH + VALUE_ROW) * WIDTH;
    double cycles =
        (double)BATCHES * HEADS * fr_ceil_div(QUERIES, FR_LANES) * (KEYS + 8) * (KEY_WIDTH + 16);
    return fr_parallel_with_scratch(a->run, k_tasks, a, tasks, floats * sizeof(float),
                                    fr_override_cost(cycles, SPREAD));
}
