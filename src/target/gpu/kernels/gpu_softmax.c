/* Softmax along rows, or its logarithm if LOG. It follows gpu_rows.c. */

FR_INLINE void k_run(const k_args *a, FR_LOCAL float *local_mem) {
    /* The maximum ignores a NaN, but the sum does not. */
    float maximum = -__builtin_inff(), sum = 0;
    ALONG_ROW (column) maximum = fmax(maximum, k_first_read(a, local_mem, column));
    maximum = k_reduce(local_mem, maximum, 1);
    ALONG_ROW (column) sum += fr_exp(k_read_again(a, local_mem, column) - maximum);
    sum = k_reduce(local_mem, sum, 0);
    const float normalizer = LOG ? fr_log(sum) : 1 / sum;
    ALONG_ROW (column) {
        const float x = k_read_again(a, local_mem, column) - maximum;
        k_emit(a, ROW, column, LOG ? x - normalizer : fr_exp(x) * normalizer);
    }
}
