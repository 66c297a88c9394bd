/* softmax(SCALE * q k' + bias) v, with the result as [BATCHES, QUERIES, HEADS, VALUE_WIDTH].
 *
 * Each of Q, K, V and BIAS has an _OFFSET, and a _BATCH_STEP, _HEAD_STEP, _ROW_STEP and
 * _COLUMN_STEP. A query sees keys up to its own number plus REACH, if CAUSAL. If BIAS_HIDES, a bias
 * of HIDING_BIAS or less replaces the score.
 *
 * A work-group of DOWN by ACROSS threads takes some queries of one head, ROWS for each row of
 * threads. Keys come in blocks, KEYS_EACH for each thread of a row, and the result so far is
 * rescaled when a block raises the maximum: only one block's scores ever exist. Of the result, a
 * thread has VALUE_RUNS runs of VALUE_RUN columns. */

#define HEIGHT (ROWS * DOWN)
#define BLOCK (KEYS_EACH * ACROSS)
#define VALUES_EACH (VALUE_RUNS * VALUE_RUN)
#define VALUE_ROW (VALUES_EACH * ACROSS)
#define THREAD_ROW ((fr_index)((uint32_t)fr_thread() / ACROSS))
#define THREAD_COLUMN ((fr_index)((uint32_t)fr_thread() % ACROSS))
#define START(x, batch, head) (x##_OFFSET + (batch)*x##_BATCH_STEP + (head)*x##_HEAD_STEP)

typedef struct {
    FR_LOCAL float *queries; /* [KEY_WIDTH, HEIGHT] */
    FR_LOCAL float *weights; /* [BLOCK, HEIGHT] */
    FR_LOCAL float *parts;   /* [ACROSS, HEIGHT]: each thread's part of a maximum or a sum */
    FR_LOCAL float
        *block; /* the keys as [KEY_WIDTH, BLOCK], then the values as [BLOCK, VALUE_ROW] */
    fr_index query, bias; /* the thread's first; where the head's bias starts */
    float most[ROWS], sum[ROWS], result[ROWS][VALUES_EACH];
} k_panel;

/* Turns `count` rows into columns, with zeros after the first `present`. */
FR_INLINE void k_turn(FR_LOCAL float *to, const FR_GLOBAL void *from, fr_index start,
                      fr_index row_step, fr_index column_step, int width, int count,
                      fr_index present) {
    FR_SPREAD (i, count * width) {
        fr_index row = i;
        const fr_index column = fr_next_digit(&row, width);
        to[column * FR_PITCH(count) + row] =
            fr_fetch_or(0, from, start + row * row_step + column * column_step, row < present);
    }
}

FR_INLINE void k_take_values(const k_args *a, k_panel *p, fr_index start, fr_index present) {
    FR_SPREAD (i, BLOCK * VALUE_ROW) {
        fr_index row = i;
        const fr_index column = fr_next_digit(&row, VALUE_ROW);
        p->block[i] = fr_fetch_or(0, a->at[2], start + row * V_ROW_STEP + column * V_COLUMN_STEP,
                                  row < present && column < VALUE_WIDTH);
    }
}

/* The thread's own queries, in a row of something that is [..., HEIGHT]. */
FR_INLINE FR_LOCAL float *k_mine(FR_LOCAL float *matrix, fr_index row) {
    return matrix + row * FR_PITCH(HEIGHT) + THREAD_ROW * ROWS;
}

FR_INLINE float k_biased(const k_args *a, const k_panel *p, float score, fr_index query,
                         fr_index key) {
    if (key >= KEYS || query >= QUERIES || (CAUSAL && key - query > REACH))
        return -__builtin_inff();
    const float bias = fr_fetch_or(
        0, a->at[3], p->bias + query * BIAS_ROW_STEP + key * BIAS_COLUMN_STEP, HAS_BIAS);
    return BIAS_HIDES && bias <= HIDING_BIAS ? bias : score * SCALE + bias;
}

FR_INLINE void k_score(const k_args *a, k_panel *p, float scores[KEYS_EACH][ROWS],
                       fr_index first_key) {
    FR_UNROLLED (j, KEYS_EACH)
        FR_UNROLLED (r, ROWS) scores[j][r] = 0;
    FR_STRIDED (i, 0, KEY_WIDTH, 1) {
        float q[ROWS], k[KEYS_EACH];
        fr_load_run(q, k_mine(p->queries, i), ROWS);
        fr_load_run(k, p->block + i * FR_PITCH(BLOCK) + THREAD_COLUMN * KEYS_EACH, KEYS_EACH);
        FR_UNROLLED (j, KEYS_EACH)
            FR_UNROLLED (r, ROWS) scores[j][r] = fr_fma(q[r], k[j], scores[j][r]);
    }
    float most[ROWS];
    FR_UNROLLED (r, ROWS) {
        most[r] = p->most[r];
        FR_UNROLLED (j, KEYS_EACH) {
            scores[j][r] = k_biased(a, p, scores[j][r], p->query + r,
                                    first_key + THREAD_COLUMN * KEYS_EACH + j);
            most[r] = fmax(most[r], scores[j][r]); /* a NaN still reaches the sum */
        }
    }
    fr_store_run(k_mine(p->parts, THREAD_COLUMN), most, ROWS);
}

/* For each of the thread's queries, the sum of its parts or the largest. */
FR_INLINE void k_combine(k_panel *p, float *whole, int largest) {
    fr_load_run(whole, k_mine(p->parts, 0), ROWS);
    FR_STRIDED (i, 1, ACROSS, 1) {
        float part[ROWS];
        fr_load_run(part, k_mine(p->parts, i), ROWS);
        FR_UNROLLED (r, ROWS) whole[r] = largest ? fmax(whole[r], part[r]) : whole[r] + part[r];
    }
}

/* Turns scores into weights. While a query has seen nothing, its maximum counts as 0. */
FR_INLINE void k_weigh(k_panel *p, float scores[KEYS_EACH][ROWS]) {
    float most[ROWS];
    k_combine(p, most, 1);
    FR_UNROLLED (r, ROWS) {
        const float centre = most[r] == -__builtin_inff() ? 0 : most[r];
        const float rescale = fr_exp(p->most[r] - centre);
        p->most[r] = most[r];
        p->sum[r] *= rescale;
        FR_UNROLLED (c, VALUES_EACH) p->result[r][c] *= rescale;
        FR_UNROLLED (j, KEYS_EACH) p->sum[r] += scores[j][r] = fr_exp(scores[j][r] - centre);
    }
    FR_UNROLLED (j, KEYS_EACH)
        fr_store_run(k_mine(p->weights, THREAD_COLUMN * KEYS_EACH + j), scores[j], ROWS);
}

FR_INLINE fr_index k_value_column(int c) {
    return (c / VALUE_RUN * ACROSS + THREAD_COLUMN) * VALUE_RUN + c % VALUE_RUN;
}

FR_INLINE void k_mix(k_panel *p) {
    FR_STRIDED (key, 0, BLOCK, 1) {
        float weights[ROWS], values[VALUES_EACH];
        fr_load_run(weights, k_mine(p->weights, key), ROWS);
        FR_UNROLLED (run, VALUE_RUNS)
            fr_load_run(values + run * VALUE_RUN,
                        p->block + key * VALUE_ROW + k_value_column(run * VALUE_RUN), VALUE_RUN);
        FR_UNROLLED (r, ROWS)
            FR_UNROLLED (c, VALUES_EACH)
                p->result[r][c] = fr_fma(weights[r], values[c], p->result[r][c]);
    }
}

FR_INLINE void k_finish(const k_args *a, k_panel *p, fr_index batch, fr_index head) {
    fr_store_run(k_mine(p->parts, THREAD_COLUMN), p->sum, ROWS);
    fr_barrier();
    k_combine(p, p->sum, 0);
    FR_UNROLLED (r, ROWS) {
        const float scale = p->sum[r] == 0 && (ZERO_EMPTY_ROWS || KEYS == 0) ? 0 : 1 / p->sum[r];
        FR_UNROLLED (c, VALUES_EACH)
            if (p->query + r < QUERIES && k_value_column(c) < VALUE_WIDTH)
                k_emit(a, batch * QUERIES + p->query + r, head * VALUE_WIDTH + k_value_column(c),
                       p->result[r][c] * scale);
    }
}

FR_INLINE void k_run(const k_args *a, FR_LOCAL float *room) {
    fr_index batch = fr_group();
    const fr_index top = fr_next_digit(&batch, fr_ceil_div(QUERIES, HEIGHT)) * HEIGHT;
    const fr_index head = fr_next_digit(&batch, HEADS);
    const fr_index key_head = fr_plain_div(head, fr_max_index(GROUP, 1));
    k_panel p;
    p.queries = room;
    p.weights = p.queries + KEY_WIDTH * FR_PITCH(HEIGHT);
    p.parts = p.weights + BLOCK * FR_PITCH(HEIGHT);
    p.block = p.parts + ACROSS * FR_PITCH(HEIGHT);
    p.query = top + THREAD_ROW * ROWS;
    p.bias = START(BIAS, batch, head);
    FR_UNROLLED (r, ROWS) {
        p.most[r] = -__builtin_inff();
        p.sum[r] = 0;
        FR_UNROLLED (c, VALUES_EACH) p.result[r][c] = 0;
    }
    k_turn(p.queries, a->at[0], START(Q, batch, head) + top * Q_ROW_STEP, Q_ROW_STEP, Q_COLUMN_STEP,
           KEY_WIDTH, HEIGHT, QUERIES - top);

    const fr_index seen = CAUSAL ? fr_min_index(KEYS, top + HEIGHT + REACH) : KEYS;
    FR_ROLLED (first, 0, seen, BLOCK) {
        float scores[KEYS_EACH][ROWS];
        k_turn(p.block, a->at[1], START(K, batch, key_head) + first * K_ROW_STEP, K_ROW_STEP,
               K_COLUMN_STEP, KEY_WIDTH, BLOCK, KEYS - first);
        fr_barrier();
        k_score(a, &p, scores, first);
        fr_barrier();
        k_take_values(a, &p, START(V, batch, key_head) + first * V_ROW_STEP, KEYS - first);
        k_weigh(&p, scores);
        fr_barrier();
        k_mix(&p);
        fr_barrier();
    }
    k_finish(a, &p, batch, head);
}
