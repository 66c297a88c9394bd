/* BATCHES products of X[M, K] by Y[K, N] into OUTPUT, for a TYPE that is float64 (IS_FLOAT) or an
 * integer. Both operands may have any strides.
 *
 * Follows matmul_rows.c. A task multiplies BLOCK_ROWS rows by a panel of VECTORS vectors, in
 * register tiles of ROWS rows. It packs DEPTH terms of the panel at a time, and each such pass
 * starts its sums from 0. */

#define PER_VECTOR ((fr_index)(sizeof(fr_vec) / sizeof(TYPE)))
#define WIDTH (VECTORS * PER_VECTOR)

typedef TYPE k_vec __attribute__((vector_size(sizeof(fr_vec)), aligned(1), may_alias));

FR_INLINE k_vec k_add_scaled(k_vec sum, k_vec row, TYPE factor) {
#if IS_FLOAT && defined(FR_FMA)
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(row), "v"(factor - (k_vec){0}));
    return sum;
#else
    return sum + factor * row;
#endif
}

FR_INLINE void k_pack(const k_args *a, TYPE *panel, const TYPE *y, fr_index depth,
                      fr_index columns) {
    for (fr_index k = 0; k < depth; k++, panel += WIDTH, y += Y_ROW_STEP) {
        if (Y_COLUMN_STEP == 1 && columns == WIDTH)
            FR_UNROLLED (v, VECTORS) ((k_vec *)panel)[v] = ((const k_vec *)y)[v];
        else
            for (fr_index j = 0; j < WIDTH; j++) panel[j] = j < columns ? y[j * Y_COLUMN_STEP] : 0;
    }
}

/* Of the tile's rows only `valid` exist, and the rest repeat the last of those. */
FR_INLINE void k_tile(const k_args *a, k_vec tile[][VECTORS], const TYPE *x, const k_vec *panel,
                      fr_index depth, fr_index valid) {
    k_vec sum[ROWS][VECTORS];
    FR_UNROLLED (r, ROWS)
        FR_UNROLLED (v, VECTORS) sum[r][v] = (k_vec){0};
    for (fr_index k = 0; k < depth; k++, panel += VECTORS) {
        FR_UNROLLED (r, ROWS) {
            TYPE factor = x[fr_min_index(r, valid - 1) * X_ROW_STEP + k * X_DEPTH_STEP];
            FR_UNROLLED (v, VECTORS) sum[r][v] = k_add_scaled(sum[r][v], panel[v], factor);
        }
    }
    FR_UNROLLED (r, ROWS)
        FR_UNROLLED (v, VECTORS) tile[r][v] = sum[r][v];
}

FR_INLINE void k_write_row(TYPE *to, const k_vec *sum, fr_index columns, int adds) {
    fr_index j = 0;
    for (; j + PER_VECTOR <= columns; j += PER_VECTOR)
        *(k_vec *)(to + j) = sum[j / PER_VECTOR] + (adds ? *(k_vec *)(to + j) : (k_vec){0});
    for (; j < columns; j++) to[j] = ((const TYPE *)sum)[j] + (adds ? to[j] : 0);
}

FR_INLINE void k_block(const k_args *a, TYPE *panel, fr_index batch, fr_index top, fr_index left) {
    const fr_index bottom = fr_min_index(top + BLOCK_ROWS, M),
                   columns = fr_min_index(N - left, WIDTH);
    const TYPE *x = (const TYPE *)a->at[X] + X_OFFSET + BATCH_OFFSET(batch, X);
    const TYPE *y = (const TYPE *)a->at[Y] + Y_OFFSET + Y_BATCH_START(batch) + left * Y_COLUMN_STEP;
    TYPE *result = (TYPE *)a->at[OUTPUT] + batch * M * N + left;
    for (fr_index k = 0; k < SEGMENTS * DEPTH; k += DEPTH) {
        const fr_index depth = fr_min_index(K - k, DEPTH);
        k_pack(a, panel, y + k * Y_ROW_STEP, depth, columns);
        for (fr_index row = top; row < bottom; row += ROWS) {
            const fr_index valid = fr_min_index(bottom - row, ROWS);
            k_vec tile[ROWS][VECTORS];
            k_tile(a, tile, x + row * X_ROW_STEP + k * X_DEPTH_STEP, (const k_vec *)panel, depth,
                   valid);
            for (fr_index r = 0; r < valid; r++)
                k_write_row(result + (row + r) * N, tile[r], columns, k > 0);
        }
    }
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index task = begin; task < end; task++) {
        fr_index batch = task, panel = fr_next_digit(&batch, fr_ceil_div(N, WIDTH));
        fr_index block = fr_next_digit(&batch, fr_ceil_div(M, BLOCK_ROWS));
        k_block(a, scratch, batch, block * BLOCK_ROWS, panel * WIDTH);
    }
}

static int k_run(k_args *a) {
    fr_index tasks = BATCHES * fr_ceil_div(M, BLOCK_ROWS) * fr_ceil_div(N, WIDTH);
    return fr_parallel_with_scratch(a->run, k_tasks, a, tasks, DEPTH * WIDTH * sizeof(TYPE),
                                    (double)BATCHES * M * N * K / PER_VECTOR);
}
