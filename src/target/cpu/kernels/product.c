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
 * epilogue reads and writes. */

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

FR_DEFINE_TILE_ADD(k_tile_add, UNROLL, FACTOR, ADD_SCALED)

#define WIDTH (VECTORS * FR_LANES)
#define PANELS fr_ceil_div(N, WIDTH)
#define TILES fr_ceil_div(M, ROWS)
#define IS_WHOLE(column) (N % WIDTH == 0 || (N > WIDTH && (column) + WIDTH <= N))
#define ONE_PASS (SEGMENTS <= SEGMENTS_PER_PASS)
#define PASS_FLOATS ((SEGMENTS_PER_PASS * DEPTH + PANEL_SLACK) * WIDTH)

typedef struct {
    k_args args;
    fr_index blocks;
} k_job;

typedef struct {
    const k_args *shared;
    fr_index batch, column, first_row, end_row;
    fr_index first_segment, end_segment;
    const float *y; /* the panel's rows for this pass */
    float *sums;    /* the block's partial sums, between passes */
    fr_lookahead ahead;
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
FR_SHARED void k_emit_rows(const k_args *shared, fr_index batch, fr_index row, fr_index column,
                           int rows, fr_tile sum) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (int r = 0; r < rows; r++) {
        if (IS_WHOLE(column))
            k_emit_row(a, batch, row + r, column, sum[r], VECTORS, 0);
        else
            k_emit_row(a, batch, row + r, column, sum[r], LAST_VECTORS, 1);
    }
}

/* Computes one register tile for one pass. Of its `rows`, only the first `valid` exist. */
FR_INLINE void k_tile(int rows, const k_args *a, k_pass *p, fr_index row, int valid, int vectors,
                      int ragged) {
    float *partial = p->sums + (row - p->first_row) * WIDTH;
    fr_tile sum;
    k_rows found;
    k_find_rows(a, &found, p->batch, row, rows, valid);
    if (PREFETCH_RESULT && rows == ROWS && p->end_segment == SEGMENTS) {
        FR_UNROLLED (r, rows)
            FR_UNROLLED (line, (vectors * FR_LANES + 15) / 16)
                k_prepare(a, RESULT_ROW(p->batch, row + r),
                          RESULT_COLUMN(p->batch, p->column + 16 * line));
    }
    fr_free_registers();
    fr_tile_clear(sum, rows, vectors);
#pragma GCC unroll 1
    for (fr_index s = p->first_segment; s < p->end_segment; s++) {
        const float *x[FR_TILE_ROWS], *y = p->y + (s - p->first_segment) * DEPTH * WIDTH;
        k_segment_rows(a, x, &found, s, rows, valid);
        fr_index depth = K > 0 && K % DEPTH == 0 ? DEPTH : fr_min_index(DEPTH, K - s * DEPTH);
        k_tile_add(sum, rows, vectors, x, X_DEPTH_STEP, y, WIDTH, depth,
                   PREFETCH_DISTANCE ? &p->ahead : NULL);
    }
    /* Each pass starts from 0, since one long chain of additions would round more. */
    if (!ONE_PASS && p->first_segment > 0) {
        FR_UNROLLED (r, rows)
            FR_UNROLLED (v, vectors)
                sum[r][v] = ADD_SUMS(sum[r][v], fr_load(partial + r * WIDTH + v * FR_LANES));
    }
    if (!ONE_PASS && p->end_segment < SEGMENTS) {
        fr_tile_store(sum, rows, vectors, partial, WIDTH);
    } else if (FR_LIGHT_EPILOGUE && rows == ROWS) {
        FR_UNROLLED (r, rows) k_emit_row(a, p->batch, row + r, p->column, sum[r], vectors, ragged);
    } else {
        fr_tile spilled;
        fr_tile_store(sum, rows, vectors, (float *)spilled, FR_TILE_VECTORS * FR_LANES);
        k_emit_rows(p->shared, p->batch, row, p->column, valid, spilled);
    }
}

FR_INLINE void k_tiles(const k_args *a, k_pass *p, int vectors, int ragged) {
    fr_index row = p->first_row;
    for (; M >= ROWS && row + ROWS <= p->end_row; row += ROWS)
        k_tile(ROWS, a, p, row, ROWS, vectors, ragged);
    if (M % ROWS != 0 && row < p->end_row)
        FR_SHORT_TILE(k_tile, (int)(M % ROWS), ROWS, a, p, row, (int)(M % ROWS), vectors, ragged);
}

/* Finds the rows of the panel that this pass needs: in place if PACKED, and otherwise in `scratch`.
 * Also starts to prefetch later ones, over so many tiles. */
FR_INLINE void k_begin_pass(const k_args *a, k_pass *p, float *scratch, fr_index tiles) {
    const fr_index first = p->first_segment * DEPTH;
    const fr_index depth = fr_min_index(p->end_segment * DEPTH, K) - first;
#if defined(CODED)
    p->y = k_decode_panel(p->shared, scratch, p->batch, p->column, first, depth);
    p->ahead = k_look_ahead(a, p->batch, p->column, first, tiles);
#elif PACKED
    p->y = (const float *)a->at[Y] + Y_BATCH_START(p->batch) + p->column * K + first * WIDTH;
    p->ahead = fr_look_ahead(p->y + PREFETCH_DISTANCE * depth * WIDTH, WIDTH, tiles);
#else
    const float *y = (const float *)a->at[Y] + Y_BATCH_START(p->batch) + Y_OFFSET;
    fr_pack_panel(scratch, WIDTH, y + first * Y_ROW_STEP + p->column * Y_COLUMN_STEP, Y_ROW_STEP,
                  Y_COLUMN_STEP, depth, fr_min_index(WIDTH, N - p->column));
    p->y = scratch;
#endif
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    const fr_index blocks = ((const k_job *)shared)->blocks;
    fr_index batch = begin, panel, block;
    fr_index *inner = BY_COLUMNS ? &block : &panel, inner_count = BY_COLUMNS ? blocks : PANELS;
    fr_index *outer = BY_COLUMNS ? &panel : &block, outer_count = BY_COLUMNS ? PANELS : blocks;
    *inner = fr_next_digit(&batch, inner_count);
    *outer = fr_next_digit(&batch, outer_count);
    for (fr_index task = begin; task < end; task++) {
        fr_index first = fr_share(TILES, blocks, block), last = fr_share(TILES, blocks, block + 1);
        k_pass p = {shared, BATCHES == 1 ? 0 : batch, panel * WIDTH, first * ROWS,
                    fr_min_index(last * ROWS, M)};
        p.sums = (float *)scratch + (PACKED ? 0 : PASS_FLOATS);
        for (fr_index s = 0; s < SEGMENTS; s += SEGMENTS_PER_PASS) {
            p.first_segment = ONE_PASS ? 0 : s;
            p.end_segment = fr_min_index(p.first_segment + SEGMENTS_PER_PASS, SEGMENTS);
            k_begin_pass(a, &p, scratch, last - first);
            if (IS_WHOLE(p.column))
                k_tiles(a, &p, VECTORS, 0);
            else
                k_tiles(a, &p, LAST_VECTORS, 1);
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
