/* Softmax along rows, or its logarithm if LOG. It follows gpu_rows.c. For the logarithm, the
 * greatest elements are counted apart from the sum: see ops/layers.c. */

FR_INLINE void k_run(const k_args *a, FR_LOCAL float *local_mem) {
    /* The maximum ignores a NaN, but the sum does not. */
    float maximum = -__builtin_inff(), sum = 0, ties = 0;
    ALONG_ROW (column) maximum = fmax(maximum, k_first_read(a, local_mem, column));
    maximum = k_reduce(local_mem, maximum, 1);
    ALONG_ROW (column) {
        const float x = k_read_again(a, local_mem, column) - maximum;
        if (LOG && x == 0)
            ties += 1;
        else
            sum += fr_exp(x);
    }
    sum = k_reduce(local_mem, sum, 0);
    if (LOG) ties = k_reduce(local_mem, ties, 0);
    const float normalizer = LOG ? fr_log1p(sum + (ties - 1)) : 1 / sum;
    ALONG_ROW (column) {
        const float x = k_read_again(a, local_mem, column) - maximum;
        k_emit(a, ROW, column, LOG ? x - normalizer : fr_exp(x) * normalizer);
    }
}
