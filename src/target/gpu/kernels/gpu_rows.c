/* The first template of the kernels that work on ROWS rows of COLUMNS: softmax and layer norm.
 *
 * LANES neighbouring threads share a row, so a work-group takes one long row or several short ones.
 * Each thread caches the first KEPT of its elements in local memory, and reads any others again. */

#define LANE ((fr_index)((uint32_t)fr_thread() % LANES))
#define ROW (fr_group() * (FR_THREADS / LANES) + (fr_index)((uint32_t)fr_thread() / LANES))

/* Threads past the last row have no elements, but must still reach every barrier. */
#define ALONG_ROW(column) FR_STRIDED (column, LANE, ROW < ROWS ? COLUMNS : 0, LANES)

FR_INLINE FR_LOCAL float *k_slot(FR_LOCAL float *local_mem, fr_index column) {
    return local_mem + (fr_plain_div(column, LANES) + 1) * FR_THREADS + fr_thread();
}

FR_INLINE float k_first_read(const k_args *a, FR_LOCAL float *local_mem, fr_index column) {
    const float x = k_read(a, ROW, column);
    if (ALL_KEPT || column < KEPT * LANES) *k_slot(local_mem, column) = x;
    return x;
}

FR_INLINE float k_read_again(const k_args *a, FR_LOCAL float *local_mem, fr_index column) {
    return ALL_KEPT || column < KEPT * LANES ? *k_slot(local_mem, column) : k_read(a, ROW, column);
}

/* Reduces x over the threads of a row, and returns the result to each: the sum, or if `largest`,
 * the maximum that ignores NaN. */
FR_INLINE float k_reduce(FR_LOCAL float *local_mem, float x, int largest) {
    if (LANES == 1) return x;
    FR_LOCAL float *mine = local_mem + fr_thread();
    *mine = x;
    fr_barrier();
#pragma unroll 1
    for (int rest = LANES / 2; rest > 0; rest /= 2) {
        if (LANE < rest) *mine = largest ? fmax(*mine, mine[rest]) : *mine + mine[rest];
        fr_barrier();
    }
    x = mine[-LANE];
    fr_barrier();
    return x;
}
