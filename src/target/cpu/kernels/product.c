/* BATCHES matrix products of X[M, K] by Y[K, N]. The template before this one (matmul_rows.c or
 * conv_rows.c) addresses the rows of X, and divides K into SEGMENTS of DEPTH terms.
 *
 * Y is read in panels of VECTORS vectors by K rows. If PACKED, it is stored that way; otherwise
 * each task packs its part from Y_ROW_STEP and Y_COLUMN_STEP, or decodes it (coded_panels.c). A
 * task multiplies a block of at most BLOCK_ROWS rows by one panel, in register tiles of ROWS rows.
 * It goes through K in passes, so that the part of the panel in use stays in the cache. Partial
 * sums are kept in scratch space between passes, so the terms are added in the same order however
 * the work is divided.
 *
 * Consecutive tasks, which tend to run on one thread, share their block; or their panel, if
 * BY_COLUMNS. Y is prefetched PREFETCH_DISTANCE passes early. With PREFETCH_RESULT, so is what the
 * epilogue reads and writes.
 *
 * The last tile has LAST_ROWS rows, unless that is 0. Tiles are calls of functions that many
 * kernels share, except with SHORT_SEGMENTS, or with FEW_TERMS and a light epilogue. */

/* For integers, words.c comes first and defines these macros in its own way. */
#ifndef ADD_SCALED
#define ADD_SCALED fr_add_scaled
#define FACTOR float
#define SUMS fr_vec
#define ADD_SUMS fr_sum
#endif

#ifndef CODED
#define PANEL_SLACK 0
#endif

FR_DEFINE_TILE_ADD(k_tile_add, UNROLL, PREFETCHES, FACTOR, ADD_SCALED)

#define WIDTH (VECTORS * FR_LANES)
#define PANELS fr_ceil_div(N, WIDTH)
#define TILES fr_ceil_div(M, ROWS)
#define IS_WHOLE(column) (N % WIDTH == 0 || (N > WIDTH && (column) + WIDTH <= N))
#define ONE_PASS (K <= SEGMENTS_PER_PASS * DEPTH)
#define IS_SHALLOW ((SHORT_SEGMENTS || (FEW_TERMS && FR_LIGHT_EPILOGUE)) && ONE_PASS)
#define PASS_FLOATS ((SEGMENTS_PER_PASS * DEPTH + PANEL_SLACK) * WIDTH)

typedef struct {
    k_args args;
    fr_index blocks;
} k_job;

typedef struct {
    fr_index batch, column, first_row, end_row;
    fr_index first_segment, end_segment;
    const float *y; /* the panel's rows for this pass */
    float *sums;    /* the block's partial sums, between passes */
    fr_terms *terms;
} k_pass;

/* Passes one row of a tile to the epilogue. `ragged` marks the last panel, if it is not full. */
FR_INLINE void k_emit_row(const k_args *a, fr_index batch, fr_index row, fr_index column,
                          const fr_vec *sum, int vectors, int ragged) {
    FR_UNROLLED (v, vectors) {
        fr_index n = ragged ? fr_min_index(N % WIDTH - v * FR_LANES, FR_LANES) : FR_LANES;
        if (n > 0)
            k_emit(a, RESULT_ROW(batch, row), RESULT_COLUMN(batch, column + v * FR_LANES),
                   (SUMS)sum[v], (int)n);
    }
}

/* Not inlined: the compiler would keep a long epilogue's constants in the registers that the tile
 * needs. */
FR_PART void k_emit_rows(const k_args *shared, fr_index batch, fr_index row, fr_index column,
                         int rows, const fr_vec *sums) {
    FR_LOCAL_ARGS(k_args, a, shared);
#pragma GCC unroll 1
    for (int r = 0; r < rows; r++, sums += VECTORS) {
        if (IS_WHOLE(column))
            k_emit_row(a, batch, row + r, column, sums, VECTORS, 0);
        else
            k_emit_row(a, batch, row + r, column, sums, LAST_VECTORS, 1);
    }
}

FR_INLINE void k_prepare_row(const k_args *a, const k_pass *p, fr_index row, int vectors) {
    FR_UNROLLED (line, (vectors * FR_LANES + 15) / 16)
        k_prepare(a, RESULT_ROW(p->batch, row), RESULT_COLUMN(p->batch, p->column + 16 * line));
}

FR_INLINE fr_index k_depth_of(const k_args *a, fr_index segment) {
    return FR_IF_CONSTANT(K % DEPTH, K > 0 && K % DEPTH == 0, 0)
               ? DEPTH
               : fr_min_index(DEPTH, K - segment * DEPTH);
}

/* Computes a whole tile of few terms, for which a call and a way through memory would count. */
FR_INLINE void k_shallow_tile(const k_args *a, k_pass *p, fr_index row, int vectors, int ragged) {
    fr_tile sum;
    k_rows found;
    k_find_rows(a, &found, p->batch, row, ROWS, ROWS);
    if (PREFETCH_RESULT)
        FR_UNROLLED (r, ROWS) k_prepare_row(a, p, row + r, vectors);
    fr_free_registers();
    fr_tile_clear(sum, ROWS, vectors);
    const fr_index joined = k_joined_segments(a, &found);
#pragma GCC unroll 1
    for (fr_index s = 0; s < SEGMENTS; s += joined) {
        const float *x[FR_TILE_ROWS];
        k_segment_rows(a, x, &found, s, ROWS, ROWS);
        k_tile_add(sum, ROWS, vectors, x, X_DEPTH_STEP, p->y + s * DEPTH * WIDTH, WIDTH,
                   joined * k_depth_of(a, s), PREFETCH_DISTANCE ? &p->terms->ahead : NULL);
    }
    if (FR_LIGHT_EPILOGUE) {
        FR_UNROLLED (r, ROWS) k_emit_row(a, p->batch, row + r, p->column, sum[r], vectors, ragged);
    } else {
        fr_vec sums[ROWS * VECTORS];
        fr_tile_store(sum, ROWS, vectors, (float *)sums, WIDTH);
        k_emit_rows(p->terms->args, p->batch, row, p->column, ROWS, sums);
    }
}

FR_PART void k_whole_tile(float *sums, fr_terms *t) { FR_SUM_TERMS(ROWS, VECTORS, sums, t); }

FR_PART void k_ragged_tile(float *sums, fr_terms *t) {
    if (LAST_VECTORS != VECTORS) FR_SUM_TERMS(ROWS, LAST_VECTORS, sums, t);
}

FR_PART void k_short_tile(float *sums, fr_terms *t) {
    const k_args *a __attribute__((unused)) = t->args;
    FR_SHORT_TILE(FR_SUM_TERMS, SHORT_ROWS, ROWS, VECTORS, sums, t);
}

FR_INLINE void k_sum_pass(const k_args *a, k_pass *p, fr_index row, int valid, fr_vec *sums) {
    fr_terms *t = p->terms;
    k_rows found;
    k_find_rows(a, &found, p->batch, row, ROWS, valid);
    fr_index s = p->first_segment;
    do {
        const fr_index end =
            SEGMENTS_PER_PASS == 1 ? s + 1 : fr_min_index(p->end_segment, s + FR_TILE_SEGMENTS);
        t->segments = 0;
        t->depth = k_depth_of(a, s);
        t->resumes = s > p->first_segment;
#pragma GCC unroll 1
        for (fr_index i = s; i < end; i++) {
            t->y[t->segments] = p->y + (i - p->first_segment) * DEPTH * WIDTH;
            t->segments += k_segment_rows(a, t->x[t->segments], &found, i, ROWS, valid);
        }
        if (IS_SHALLOW || M < ROWS || (LAST_ROWS != 0 && valid < ROWS))
            k_short_tile((float *)sums, t);
        else if (LAST_VECTORS == VECTORS || IS_WHOLE(p->column))
            k_whole_tile((float *)sums, t);
        else
            k_ragged_tile((float *)sums, t);
    } while (SEGMENTS_PER_PASS > FR_TILE_SEGMENTS && (s += FR_TILE_SEGMENTS) < p->end_segment);
}

/* Computes any tile for one pass. Only the first `valid` of its rows exist. */
FR_INLINE void k_tile(const k_args *a, k_pass *p, fr_index row, int valid) {
    const int is_last = p->end_segment * DEPTH >= K || ONE_PASS;
    if (PREFETCH_RESULT && is_last) {
#pragma GCC unroll 1
        for (int r = 0; r < valid; r++) k_prepare_row(a, p, row + r, VECTORS);
    }
    fr_vec sums[ROWS * VECTORS], *partial = (fr_vec *)p->sums + (row - p->first_row) * VECTORS;
    const int is_first = ONE_PASS || p->first_segment == 0;
    k_sum_pass(a, p, row, valid, is_first && !is_last ? partial : sums);
    /* Each pass starts from 0, since one long chain of additions would round more. */
    if (!is_first) {
        fr_vec *to = is_last ? sums : partial;
#pragma GCC unroll 1
        for (int i = 0; i < valid * VECTORS; i++) to[i] = ADD_SUMS(sums[i], partial[i]);
    }
    if (is_last) k_emit_rows(p->terms->args, p->batch, row, p->column, valid, sums);
}

FR_INLINE void k_tiles(const k_args *a, k_pass *p) {
    fr_index row = p->first_row;
    if (IS_SHALLOW && M >= ROWS) {
        if (IS_WHOLE(p->column))
            for (; row + ROWS <= p->end_row; row += ROWS) k_shallow_tile(a, p, row, VECTORS, 0);
        else
            for (; row + ROWS <= p->end_row; row += ROWS)
                k_shallow_tile(a, p, row, LAST_VECTORS, 1);
    }
    if (IS_SHALLOW && LAST_ROWS == 0) return;
#pragma GCC unroll 1
    for (; row < p->end_row; row += ROWS)
        k_tile(a, p, row,
               LAST_ROWS != 0 && (IS_SHALLOW || M < ROWS || row + ROWS > M) ? (int)LAST_ROWS
                                                                            : ROWS);
}

/* Finds the rows of the panel that this pass needs: in place if PACKED, and otherwise in `scratch`.
 * Also starts to prefetch later ones, over so many tiles. */
FR_INLINE void k_begin_pass(const k_args *a, k_pass *p, float *scratch, fr_index tiles) {
    const fr_index first = p->first_segment * DEPTH;
    const fr_index depth = fr_min_index(p->end_segment * DEPTH, K) - first;
#if defined(CODED)
    p->y = k_decode_panel(p->terms->args, scratch, p->batch, p->column, first, depth);
    p->terms->ahead = k_look_ahead(a, p->batch, p->column, first, tiles);
#elif PACKED
    p->y = (const float *)a->at[Y] + Y_BATCH_START(p->batch) + p->column * K + first * WIDTH;
    p->terms->ahead =
        fr_look_ahead(p->y + PREFETCH_DISTANCE * depth * WIDTH, WIDTH, tiles, PREFETCHES);
#else
    const float *y = (const float *)a->at[Y] + Y_BATCH_START(p->batch) + Y_OFFSET;
    fr_pack_panel(scratch, WIDTH, y + first * Y_ROW_STEP + p->column * Y_COLUMN_STEP, Y_ROW_STEP,
                  Y_COLUMN_STEP, depth, fr_min_index(WIDTH, N - p->column));
    p->y = scratch;
#endif
}

FR_PART void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    const fr_index blocks = ((const k_job *)shared)->blocks;
    fr_terms terms;
    terms.args = shared, terms.ahead = (fr_lookahead){0};
    fr_index batch = begin, panel, block;
    fr_index *inner = BY_COLUMNS ? &block : &panel, inner_count = BY_COLUMNS ? blocks : PANELS;
    fr_index *outer = BY_COLUMNS ? &panel : &block, outer_count = BY_COLUMNS ? PANELS : blocks;
    *inner = fr_next_digit(&batch, inner_count);
    *outer = fr_next_digit(&batch, outer_count);
    for (fr_index task = begin; task < end; task++) {
        fr_index first = fr_share(TILES, blocks, block), last = fr_share(TILES, blocks, block + 1);
        k_pass p = {BATCHES == 1 ? 0 : batch, panel * WIDTH, first * ROWS,
                    fr_min_index(last * ROWS, M), .terms = &terms};
        p.sums = (float *)scratch + (PACKED ? 0 : PASS_FLOATS);
        for (fr_index s = 0; s < SEGMENTS; s += SEGMENTS_PER_PASS) {
            p.first_segment = ONE_PASS ? 0 : s;
            p.end_segment = fr_min_index(p.first_segment + SEGMENTS_PER_PASS, SEGMENTS);
            k_begin_pass(a, &p, scratch, last - first);
            k_tiles(a, &p);
        }
        if (!fr_count_on(inner, inner_count) && !fr_count_on(outer, outer_count)) batch++;
    }
}

static int k_run(k_args *a) {
#ifdef HAS_ONE_COLUMN
    if (HAS_ONE_COLUMN) return k_run_one_column(a);
#endif
#ifdef THIN_ROWS
    if (M <= THIN_ROWS) return k_run_thin(a);
#endif
    double cycles = fr_override_cost(
        (double)BATCHES * fr_max_index(M, 4) * PANELS * VECTORS * (K + 4) / 2, SPREAD);
    int threads = fr_threads_for(a->run, cycles);
    fr_index tasks_per_block = BATCHES * PANELS;
    if (tasks_per_block == 0 || M == 0) return 0;
    k_job job = {*a, fr_blocks_for(TILES, BLOCK_ROWS / ROWS, tasks_per_block, threads)};
    fr_index floats = (PACKED ? 0 : PASS_FLOATS) + (ONE_PASS ? 0 : BLOCK_ROWS * WIDTH);
    return fr_parallel_with_scratch(a->run, k_tasks, &job, job.blocks * tasks_per_block,
                                    floats * sizeof(float), cycles);
}
