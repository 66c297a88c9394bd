/* Layer norm, or RMS norm if RMS; needs EPSILON. It follows gpu_rows.c. The variance comes from a
 * second pass, since the one-pass formula cancels when the mean is large. */

FR_INLINE void k_run(const k_args *a, FR_LOCAL float *local_mem) {
    float sum = 0, squares = 0;
    ALONG_ROW (column) sum += k_first_read(a, local_mem, column);
    const float mean = RMS ? 0 : k_reduce(local_mem, sum, 0) / (float)COLUMNS;
    ALONG_ROW (column) {
        const float x = k_read_again(a, local_mem, column) - mean;
        squares = fr_fma(x, x, squares);
    }
    const float scale = 1 / fr_sqrt(k_reduce(local_mem, squares, 0) / (float)COLUMNS + EPSILON);
    ALONG_ROW (column) k_emit(a, ROW, column, (k_read_again(a, local_mem, column) - mean) * scale);
}
