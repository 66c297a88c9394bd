/* Softmax along rows, after gpu_rows.c; needs LOG. */

FR_INLINE void k_run(const k_args *a, FR_LOCAL float *room) {
    /* A NaN that the maximum misses still reaches the sum. */
    float most = -__builtin_inff(), sum = 0;
    ALONG_ROW (column) most = fmax(most, k_first_read(a, room, column));
    most = k_combine(room, most, 1);
    ALONG_ROW (column) sum += fr_exp(k_read_again(a, room, column) - most);
    sum = k_combine(room, sum, 0);
    const float last = LOG ? fr_log(sum) : 1 / sum;
    ALONG_ROW (column) {
        const float x = k_read_again(a, room, column) - most;
        k_emit(a, ROW, column, LOG ? x - last : fr_exp(x) * last);
    }
}
