/* A matrix product with few rows or few columns. It follows gpu_operands.c and gpu_matmul_rows.c.
 *
 * The larger operand is hardly reused, so it is not staged in local memory. A work-group takes ROWS
 * rows of one panel. It is SLICES layers of ACROSS threads, and each thread has a run of COLUMNS
 * columns. The slices divide the terms, and their sums are reduced in local memory. */

#define SLICES (FR_THREADS / ACROSS)

FR_INLINE void k_run(const k_args *a, FR_LOCAL float *local_mem) {
    fr_index batch = fr_group(), slice = fr_thread();
    const fr_index top = fr_next_digit(&batch, fr_ceil_div(M, ROWS)) * ROWS;
    const fr_index panel = fr_next_digit(&batch, fr_ceil_div(N, WIDTH));
    const fr_index start = k_column_start(a, batch, panel, fr_next_digit(&slice, ACROSS) * COLUMNS);

    k_left_row left_rows[ROWS];
    float sum[ROWS][COLUMNS];
    FR_UNROLLED (r, ROWS) {
        left_rows[r] = k_find_left_row(a, batch, fr_min_index(top + r, M - 1));
        FR_UNROLLED (c, COLUMNS) sum[r][c] = 0;
    }
    FR_STRIDED (k, slice, K, SLICES) {
        float x, y[COLUMNS];
        k_fetch_right(a, y, start, k, 1);
        FR_UNROLLED (r, ROWS) {
            k_fetch_left(a, &x, left_rows[r], k, 1);
            FR_UNROLLED (c, COLUMNS) sum[r][c] = fr_fma(x, y[c], sum[r][c]);
        }
    }

    /* Local memory holds [ROWS, SLICES, WIDTH]. Each round of the reduction adds the upper half of
     * the slices to the lower. */
    FR_UNROLLED (r, ROWS)
        fr_store_run(local_mem + (r * FR_THREADS + fr_thread()) * COLUMNS, sum[r], COLUMNS);
    fr_barrier();
#pragma unroll 1
    for (fr_index rest = SLICES / 2 * WIDTH; rest >= WIDTH; rest /= 2) {
        FR_ROLLED (i, fr_thread(), rest, FR_THREADS)
            FR_UNROLLED (r, ROWS)
                local_mem[r * SLICES * WIDTH + i] += local_mem[r * SLICES * WIDTH + i + rest];
        fr_barrier();
    }
    FR_ROLLED (i, fr_thread(), ROWS * WIDTH, FR_THREADS) {
        fr_index r = i;
        const fr_index c = fr_next_digit(&r, WIDTH), column = panel * WIDTH + c;
        if (top + r < M && column < N)
            k_emit_sum(a, batch, top + r, column, local_mem[r * SLICES * WIDTH + c]);
    }
}
