/* Attention, as attention_keys.c describes it.
 *
 * A task is a panel of one head's queries. The queries lie across the lanes, so keys and values are
 * read in place, and maxima and sums need no reduction across a vector. The softmax is online: keys
 * come in blocks of KEY_BLOCK, and the result so far is rescaled when a block raises the maximum,
 * so only one block's scores are ever stored. */

#define WIDTH (VECTORS * FR_LANES)
#define QUERY_VECTORS fr_ceil_div(QUERIES, FR_LANES)
#define PANELS fr_ceil_div(QUERIES, WIDTH)
#define FEW_VALUE_ROWS (VALUE_ROWS % 3 == 0 ? VALUE_ROWS / 3 : (VALUE_ROWS + 1) / 2)
#define KEY_STEP (HALF_CACHE ? KEY_WIDTH : K_ROW_STEP)
#define VALUE_STEP (HALF_CACHE ? VALUE_ROW : V_ROW_STEP)

FR_DEFINE_TILE_ADD(k_tile_add, UNROLL, 0, float, fr_add_scaled)

typedef struct {
    const float *keys, *values; /* the block's */
    const float *bias;
    float *queries, *scores, *results, *widened;
    fr_index first_query, count, first_key, offset;
    fr_index first_unread; /* the first key that the head's earlier panels have not read */
    fr_index next_queries; /* where the next task's start */
    fr_index row, column;  /* of the first result */
    int is_first_block;
    fr_vec maximum[VECTORS], sum[VECTORS], rescale[VECTORS];
} k_panel;

FR_INLINE int32_t k_within_lanes(fr_index lane) {
    return (int32_t)fr_min_index(fr_max_index(lane, 0), FR_LANES);
}

FR_INLINE fr_vec k_biased_score(const k_args *a, const k_panel *p, fr_vec score, fr_index key,
                                int v) {
    fr_index query = fr_min_index(v * FR_LANES, p->count - 1);
    score = k_scaled(score);
    if (HAS_BIAS) {
        const float *bias = p->bias + key * BIAS_ROW_STEP + query * BIAS_COLUMN_STEP;
        int count = (int)fr_min_index(p->count - query, FR_LANES);
        score = k_with_bias(score, BIAS_COLUMN_STEP ? fr_load_some(bias, count) : fr_splat(*bias));
    }
    const fr_index lane = key - p->offset - p->first_query - v * FR_LANES; /* whose own key it is */
    const fr_vec hidden = fr_splat(-__builtin_inff());
    if (CAUSAL && lane > 0)
        score = fr_blend(fr_lane_numbers() < k_within_lanes(lane), hidden, score);
    if (WINDOW) score = fr_blend(fr_lane_numbers() < k_within_lanes(lane + WINDOW), score, hidden);
    return score;
}

/* A head's rows lie far apart, between the other heads', where the CPU does not prefetch them. So
 * the tile of keys from `t` prefetches its values and the next tile's keys. */
FR_INLINE void k_prefetch_keys(const k_args *a, const k_panel *p, fr_index t) {
#pragma GCC unroll 1
    for (fr_index key = t; key < t + ROWS; key++) {
        if (K_COLUMN_STEP == 1) k_prefetch_row(p->keys, (key + ROWS) * KEY_STEP, KEY_WIDTH, 4);
        k_prefetch_row(p->values, key * VALUE_STEP, VALUE_ROW, 4);
    }
}

/* Likewise, a tile of results prefetches where they go, and as many of the next task's queries. */
FR_INLINE void k_prefetch_queries(const k_args *a, const k_panel *p, fr_index first, int rows,
                                  fr_index column) {
#pragma GCC unroll 1
    for (fr_index query = first; query < first + rows; query++) {
        if (Q_COLUMN_STEP == 1 && column == 0)
            k_prefetch_row(a->at[Q], p->next_queries + query * Q_ROW_STEP, KEY_WIDTH, 4);
        FR_UNROLLED (line, (VALUE_VECTORS * FR_LANES + 15) / 16)
            k_prepare(a, p->row + query, p->column + column + 16 * line);
    }
}

FR_INLINE void k_score(const k_args *a, k_panel *p, fr_index keys, int vectors) {
    for (fr_index t = 0; t < keys; t += ROWS) {
        fr_tile sum;
        const float *x[FR_TILE_ROWS];
        fr_tile_rows(x, ROWS, (int)fr_min_index(keys - t, ROWS), p->keys + t * KEY_STEP, KEY_STEP);
        if (!HALF_CACHE && p->first_key + t >= p->first_unread) k_prefetch_keys(a, p, t);
        fr_tile_clear(sum, ROWS, vectors);
        k_tile_add(sum, ROWS, vectors, x, K_COLUMN_STEP, p->queries, WIDTH, KEY_WIDTH, NULL);
        fr_tile_store(sum, ROWS, vectors, p->scores + t * WIDTH, WIDTH);
    }
}

/* e^x for x up to 0, in fewer steps than fr_exp_bounded. Rounding the exponent costs digits only of
 * weights that are too small to matter. A hidden key's is exactly 0. */
FR_INLINE fr_vec k_weight(fr_vec x) {
#ifdef FR_SCALES
    return fr_exp2_bounded(x * 0x1.715476p0f);
#else
    return fr_exp2_bounded(fr_at_least(x * 0x1.715476p0f, fr_splat(-127)));
#endif
}

/* Scales and biases a block's scores, and finds each query's greatest so far. */
FR_INLINE void k_bias_block(const k_args *a, k_panel *p, fr_index keys, int vectors,
                            fr_vec *maximum) {
    FR_UNROLLED (v, vectors) maximum[v] = p->maximum[v];
    for (fr_index t = 0; t < keys; t++) {
        FR_UNROLLED (v, vectors) {
            float *score = p->scores + t * WIDTH + v * FR_LANES;
            fr_vec biased = k_biased_score(a, p, fr_load(score), p->first_key + t, v);
            fr_store(score, biased);
            maximum[v] = fr_at_least(maximum[v], biased);
        }
    }
}

/* Turns one vector's scores into unnormalised weights, and updates its running maximum and sum.
 * While all of a query's scores are minus infinity, 0 is subtracted in place of the maximum, to
 * avoid a NaN. */
FR_INLINE void k_weigh_block(k_panel *p, fr_index keys, int v, fr_vec maximum) {
    const fr_vec shift = fr_blend(maximum == -__builtin_inff(), fr_splat(0), maximum);
    fr_vec sum = fr_splat(0);
    float *score = p->scores + v * FR_LANES;
    p->rescale[v] = fr_exp_bounded(p->maximum[v] - shift);
    p->maximum[v] = maximum;
#pragma GCC unroll 2
    for (fr_index t = 0; t < keys; t++, score += WIDTH) {
        fr_vec weight = k_weight(fr_load(score) - shift);
        fr_store(score, weight);
        sum += weight;
    }
    p->sum[v] = fr_fma(p->sum[v], p->rescale[v], sum);
}

FR_INLINE void k_add_values_tile(int rows, const k_args *a, k_panel *p, fr_index query,
                                 fr_index column, fr_index keys) {
    fr_tile sum;
    const float *x[FR_TILE_ROWS];
    float *results = p->results + query * VALUE_ROW + column;
    if (p->is_first_block) k_prefetch_queries(a, p, query, rows, column);
    fr_tile_clear(sum, rows, VALUE_VECTORS);
    if (!p->is_first_block) {
        fr_tile_load(sum, rows, VALUE_VECTORS, results, VALUE_ROW);
        FR_UNROLLED (r, rows)
            FR_UNROLLED (v, VALUE_VECTORS) sum[r][v] *= ((const float *)p->rescale)[query + r];
    }
    fr_tile_rows(x, rows, rows, p->scores + query, 1);
    k_tile_add(sum, rows, VALUE_VECTORS, x, WIDTH, p->values + column, VALUE_STEP, keys, NULL);
    fr_tile_store(sum, rows, VALUE_VECTORS, results, VALUE_ROW);
}

/* Adds the block's values, times their weights, to the results. FEW_VALUE_ROWS divides FR_LANES, so
 * a tile reads only weights that have been computed. */
FR_INLINE void k_add_values(const k_args *a, k_panel *p, fr_index keys) {
    for (fr_index column = 0; column < VALUE_ROW; column += VALUE_VECTORS * FR_LANES) {
        fr_index query = 0;
        for (; query + VALUE_ROWS - FEW_VALUE_ROWS < p->count; query += VALUE_ROWS)
            k_add_values_tile(VALUE_ROWS, a, p, query, column, keys);
        for (; query < p->count; query += FEW_VALUE_ROWS)
            k_add_values_tile(FEW_VALUE_ROWS, a, p, query, column, keys);
    }
}

/* The address of `count` rows of K or V in float32, which is `room` if they must be widened. */
FR_INLINE const float *k_block_of(const void *tensor, fr_index at, fr_index step, fr_index count,
                                  fr_index width, float *room) {
    if (!HALF_CACHE) return (const float *)tensor + at;
    for (fr_index t = 0; t < count; t++)
        for (fr_index i = 0; i < width; i += FR_LANES)
            fr_store(room + t * width + i, k_cached(tensor, at + t * step + i, FR_LANES));
    return room;
}

/* Panels differ by at most a vector, so a fixed number of queries needs code for two widths. */
FR_INLINE int k_may_have(const k_args *a, int vectors) {
    return FR_IF_CONSTANT(
        QUERIES, (vectors + 1) * PANELS > QUERY_VECTORS && (vectors - 1) * PANELS < QUERY_VECTORS,
        1);
}

/* A sink counts as a first key without a value. */
FR_INLINE void k_attend(const k_args *a, k_panel *p, fr_index key_start, fr_index value_start,
                        float sink) {
    const fr_index end = k_end_seen(a, p->first_query + p->count - 1, p->offset);
    int vectors = (int)fr_ceil_div(p->count, FR_LANES);
    FR_UNROLLED (v, VECTORS) p->maximum[v] = fr_splat(sink), p->sum[v] = fr_splat(HAS_SINKS);
    p->first_key = fr_min_index(k_first_seen(a, p->first_query, p->offset), end);
    p->is_first_block = 1;
    do {
        fr_index keys = fr_min_index(end - p->first_key, KEY_BLOCK);
        p->keys = k_block_of(a->at[K], key_start + p->first_key * K_ROW_STEP, K_ROW_STEP, keys,
                             KEY_WIDTH, p->widened);
        p->values = k_block_of(a->at[V], value_start + p->first_key * V_ROW_STEP, V_ROW_STEP, keys,
                               VALUE_ROW, p->widened + KEY_BLOCK * KEY_WIDTH);
        fr_vec maximum[VECTORS];
        FR_UNROLLED (v, VECTORS) {
            if (v + 1 != vectors || !k_may_have(a, v + 1)) continue;
            k_score(a, p, keys, v + 1);
            k_bias_block(a, p, keys, v + 1, maximum);
        }
#pragma GCC unroll 1
        for (int v = 0; v < vectors; v++) k_weigh_block(p, keys, v, maximum[v]);
        k_add_values(a, p, keys);
        p->first_key += KEY_BLOCK;
        p->is_first_block = 0;
    } while (p->first_key < end);
}

FR_INLINE void k_finish(const k_args *a, k_panel *p) {
    FR_UNROLLED (v, VECTORS)
        p->sum[v] = fr_blend((p->sum[v] == 0) & -(ZERO_EMPTY_ROWS || KEYS == 0), fr_splat(0),
                             1 / p->sum[v]);
    for (fr_index query = 0; query < p->count; query++) {
        const float *result = p->results + query * VALUE_ROW,
                    scale = ((const float *)p->sum)[query];
        FR_ALONG(i, n, VALUE_WIDTH,
                 k_emit(a, p->row + query, p->column + i, fr_load(result + i) * scale, n));
    }
}

FR_INLINE void k_begin_panel(const k_args *a, k_panel *p, fr_index batch, fr_index head,
                             fr_index panel) {
    const fr_index first = fr_share(QUERY_VECTORS, PANELS, panel) * FR_LANES,
                   end =
                       fr_min_index(fr_share(QUERY_VECTORS, PANELS, panel + 1) * FR_LANES, QUERIES),
                   queries = START(Q, batch, head);
    p->bias = HAS_BIAS
                  ? (const float *)a->at[BIAS] + START(BIAS, batch, head) + first * BIAS_COLUMN_STEP
                  : NULL;
    p->first_query = first;
    p->count = end - first;
    p->offset = k_causal_offset(a, batch);
    p->first_unread = first == 0 ? 0 : k_end_seen(a, first - 1, p->offset);
    p->next_queries = queries + (end < QUERIES ? end * Q_ROW_STEP : Q_HEAD_STEP);
    p->row = batch * QUERIES + first;
    p->column = head * VALUE_WIDTH;
    for (fr_index j = 0; j < p->count; j += FR_LANES)
        fr_pack_vector(p->queries + j, WIDTH,
                       (const float *)a->at[Q] + queries + (first + j) * Q_ROW_STEP, Q_COLUMN_STEP,
                       Q_ROW_STEP, KEY_WIDTH, (int)fr_min_index(p->count - j, FR_LANES));
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    k_panel p;
    p.scores = scratch;
    p.queries = p.scores + (KEY_BLOCK + ROWS) * WIDTH;
    p.results = p.queries + KEY_WIDTH * WIDTH;
    p.widened = p.results + VALUE_ROW * WIDTH;
    for (fr_index task = begin; task < end; task++) {
        fr_index batch = task, panel = fr_next_digit(&batch, PANELS);
        fr_index head = fr_next_digit(&batch, HEADS),
                 key_head = fr_plain_div(head, fr_max_index(GROUP_HEADS, 1));
        k_begin_panel(a, &p, batch, head, panel);
        k_attend(a, &p, START(K, batch, key_head), START(V, batch, key_head), k_sink(a, head));
        k_finish(a, &p);
    }
}

static int k_run(k_args *a) {
#ifdef DECODES
    if (QUERIES <= FEW_QUERIES) return k_run_decode(a);
#endif
    fr_index tasks = BATCHES * HEADS * PANELS;
    fr_index floats = (KEY_BLOCK + ROWS + KEY_WIDTH + VALUE_ROW) * WIDTH +
                      (HALF_CACHE ? KEY_BLOCK * (KEY_WIDTH + VALUE_ROW) : 0);
    double cycles =
        (double)BATCHES * HEADS * fr_ceil_div(QUERIES, FR_LANES) * (KEYS + 8) * (KEY_WIDTH + 16);
    return fr_parallel_with_scratch(a->run, k_tasks, a, tasks, floats * sizeof(float),
                                    fr_override_cost(cycles, SPREAD));
}
