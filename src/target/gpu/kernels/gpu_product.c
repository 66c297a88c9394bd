/* A product in tiles, after gpu_operands.c and the text that finds its rows.
 *
 * A work-group is SLICES layers of DOWN by ACROSS threads, and each thread sums ROWS by COLUMNS
 * elements of the group's tile. The operands pass through local memory in stages of DEPTH terms,
 * which the layers share out; while one stage is multiplied, the next is on its way into registers.
 * With 2 BUFFERS, a stage takes one barrier. All these sizes are powers of two.
 *
 * The sums leave through local memory too, ROWS_A_PASS of each thread's rows at a time. That adds
 * up the layers, gives neighbouring threads neighbouring elements, and needs one copy of the
 * epilogue.
 */

#define HEIGHT (ROWS * DOWN)

/* A stage holds each operand as [DEPTH, side]. */
#define STAGE (DEPTH * (FR_PITCH(HEIGHT) + FR_PITCH(WIDTH)))

/* ---- Filling a stage. Thread t takes the runs t, t + FR_THREADS, and so on. */

#define SHARE(side, run) (((side)*DEPTH / (run) + FR_THREADS - 1) / FR_THREADS)
#define X_SHARE SHARE(HEIGHT, X_RUN)
#define Y_SHARE SHARE(WIDTH, Y_RUN)

/* Along the depth, neighbouring threads read 64 bytes of one row: more would collide in the banks.
 */
#define STRIP (DEPTH < 16 ? DEPTH : 16)

typedef struct {
    fr_index side, term;
} k_spot;

FR_INLINE k_spot k_spot_of_run(uint32_t n, int side, int deep, int run) {
    const uint32_t each = (deep ? STRIP : side) / run, near = n % each * run, far = n / each;
    k_spot at;
    at.side = deep ? far % side : near;
    at.term = deep ? far / side * STRIP + near : far;
    return at;
}

/* As a sum, so that the compiler sees what a thread's runs have in common. */
FR_INLINE k_spot k_spot_of(int i, int side, int deep, int run) {
    k_spot at = k_spot_of_run(fr_thread(), side, deep, run);
    const k_spot further = k_spot_of_run(i * FR_THREADS, side, deep, run);
    at.side += further.side;
    at.term += further.term;
    return at;
}

#define X_SPOT(i) k_spot_of(i, HEIGHT, X_DEEP, X_RUN)
#define Y_SPOT(i) k_spot_of(i, WIDTH, Y_DEEP, Y_RUN)

FR_INLINE int k_has_share(int side, int run) {
    return side * DEPTH / run >= FR_THREADS || fr_thread() < side * DEPTH / run;
}

typedef struct {
    k_line lines[X_SHARE];
    fr_index starts[Y_SHARE];
    float x[X_SHARE][X_RUN], y[Y_SHARE][Y_RUN];
} k_share;

FR_INLINE void k_fetch(const k_args *a, k_share *share, fr_index first) {
    FR_UNROLLED (i, X_SHARE) {
        const fr_index k = first + X_SPOT(i).term;
        k_fetch_left(a, share->x[i], share->lines[i], k,
                     k_has_share(HEIGHT, X_RUN) & (WHOLE_STAGES || k < K));
    }
    FR_UNROLLED (i, Y_SHARE) {
        const fr_index k = first + Y_SPOT(i).term;
        k_fetch_right(a, share->y[i], share->starts[i], k,
                      k_has_share(WIDTH, Y_RUN) & (WHOLE_STAGES || k < K));
    }
}

FR_INLINE void k_put(FR_LOCAL float *to, const float *values, k_spot at, int side, int deep,
                     int run) {
    if (!k_has_share(side, run)) return;
    to += at.term * FR_PITCH(side) + at.side;
    if (deep)
        FR_UNROLLED (j, run) to[j * FR_PITCH(side)] = values[j];
    else
        fr_store_run(to, values, run);
}

/* ---- Multiplying. A thread's rows, and its columns, come in runs of up to 4 that alternate with
 * the other threads', so that neighbours read neighbouring runs. */

#define RUN_OF(count) ((count) < 4 ? (count) : 4)

FR_INLINE fr_index k_place(fr_index i, int count, fr_index thread, int threads) {
    const fr_index within = fr_next_digit(&i, RUN_OF(count));
    return (i * threads + thread) * RUN_OF(count) + within;
}

#define SLICE ((fr_index)((uint32_t)fr_thread() / (ACROSS * DOWN)))
#define THREAD_ROW ((fr_index)((uint32_t)fr_thread() / ACROSS % DOWN))
#define THREAD_COLUMN ((fr_index)((uint32_t)fr_thread() % ACROSS))

FR_INLINE void k_load(float *to, const FR_LOCAL float *from, int count, fr_index thread,
                      int threads) {
    FR_UNROLLED (run, count / RUN_OF(count)) {
        const int i = run * RUN_OF(count);
        fr_load_run(to + i, from + k_place(i, count, thread, threads), RUN_OF(count));
    }
}

FR_INLINE void k_multiply(float sum[ROWS][COLUMNS], const FR_LOCAL float *stage) {
    FR_UNROLLED (step, DEPTH / SLICES) {
        const fr_index k = step * SLICES + SLICE;
        float x[ROWS], y[COLUMNS];
        k_load(x, stage + k * FR_PITCH(HEIGHT), ROWS, THREAD_ROW, DOWN);
        k_load(y, stage + DEPTH * FR_PITCH(HEIGHT) + k * FR_PITCH(WIDTH), COLUMNS, THREAD_COLUMN,
               ACROSS);
        FR_UNROLLED (r, ROWS)
            FR_UNROLLED (c, COLUMNS) sum[r][c] = fr_fma(x[r], y[c], sum[r][c]);
    }
}

FR_INLINE void k_sum(const k_args *a, float sum[ROWS][COLUMNS], k_share *share,
                     FR_LOCAL float *room) {
    k_fetch(a, share, 0);
    FR_ROLLED (first, 0, K, DEPTH) {
        FR_LOCAL float *stage = room + (BUFFERS == 2 && first & DEPTH ? STAGE : 0);
        FR_UNROLLED (i, X_SHARE) k_put(stage, share->x[i], X_SPOT(i), HEIGHT, X_DEEP, X_RUN);
        FR_UNROLLED (i, Y_SHARE)
            k_put(stage + DEPTH * FR_PITCH(HEIGHT), share->y[i], Y_SPOT(i), WIDTH, Y_DEEP, Y_RUN);
        fr_barrier();
        if (first + DEPTH < K) k_fetch(a, share, first + DEPTH);
        k_multiply(sum, stage);
        if (BUFFERS == 1) fr_barrier();
    }
    if (BUFFERS == 2) fr_barrier();
}

/* ---- Finishing. A pass holds [SLICES, ROWS_A_PASS, DOWN, WIDTH]. */

#define LAYER (ROWS_A_PASS * DOWN * WIDTH)

FR_INLINE void k_set_down(float sum[ROWS][COLUMNS], int pass, FR_LOCAL float *room) {
    FR_UNROLLED (r, ROWS) {
        if (r / ROWS_A_PASS != pass) continue;
        FR_LOCAL float *to = room + SLICE * LAYER + (r % ROWS_A_PASS * DOWN + THREAD_ROW) * WIDTH;
        FR_UNROLLED (run, COLUMNS / RUN_OF(COLUMNS)) {
            const int c = run * RUN_OF(COLUMNS);
            fr_store_run(to + k_place(c, COLUMNS, THREAD_COLUMN, ACROSS), sum[r] + c,
                         RUN_OF(COLUMNS));
        }
    }
}

FR_INLINE void k_finish(const k_args *a, const FR_LOCAL float *room, int pass, fr_index batch,
                        fr_index top, fr_index left) {
    FR_SPREAD (i, LAYER) {
        fr_index r = i;
        const fr_index column = left + fr_next_digit(&r, WIDTH), thread = fr_next_digit(&r, DOWN);
        const fr_index row = top + k_place(pass * ROWS_A_PASS + r, ROWS, thread, DOWN);
        float total = room[i];
        FR_UNROLLED (slice, SLICES - 1) total += room[(slice + 1) * LAYER + i];
        if (row < M && column < N) k_deliver(a, batch, row, column, total);
    }
}

FR_INLINE void k_run(const k_args *a, FR_LOCAL float *room) {
    /* Groups that run together share a part of the larger operand. */
    fr_index batch = fr_group(), panel = 0;
    if (!ROWS_FIRST) panel = fr_next_digit(&batch, fr_ceil_div(N, WIDTH));
    const fr_index top = fr_next_digit(&batch, fr_ceil_div(M, HEIGHT)) * HEIGHT;
    if (ROWS_FIRST) panel = fr_next_digit(&batch, fr_ceil_div(N, WIDTH));

    k_share share;
    const fr_index last_row = M - (X_DEEP ? 1 : X_RUN);
    FR_UNROLLED (i, X_SHARE)
        share.lines[i] = k_line_of(a, batch, fr_min_index(top + X_SPOT(i).side, last_row));
    FR_UNROLLED (i, Y_SHARE) share.starts[i] = k_column_start(a, batch, panel, Y_SPOT(i).side);

    float sum[ROWS][COLUMNS];
    FR_UNROLLED (r, ROWS)
        FR_UNROLLED (c, COLUMNS) sum[r][c] = 0;
    k_sum(a, sum, &share, room);

    FR_ROLLED (pass, 0, ROWS / ROWS_A_PASS, 1) {
        k_set_down(sum, pass, room);
        fr_barrier();
        k_finish(a, room, pass, batch, top, panel * WIDTH);
        if (ROWS > ROWS_A_PASS) fr_barrier();
    }
}
