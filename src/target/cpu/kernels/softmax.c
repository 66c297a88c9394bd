/* Softmax along rows; needs ROWS, COLUMNS and LOG. A task is a row. */

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    float *powers = scratch;
    for (fr_index row = begin; row < end; row++) {
        const float *x = k_row(a, row, powers); /* the powers may then replace it */
        fr_vec most = fr_splat(-__builtin_inff()), sum = fr_splat(0);
        /* A NaN that this misses still reaches the sum. */
        FR_ALONG(i, n, COLUMNS,
                 most = fr_at_least(most, fr_first(fr_load_some(x + i, n), n, -__builtin_inff())));
        most = fr_splat(fr_lane_max(most));
        FR_ALONG(i, n, COLUMNS, {
            fr_vec power = fr_exp_bounded(fr_load_some(x + i, n) - most);
            if (!LOG) fr_store(powers + i, power);
            sum += fr_first(power, n, 0);
        });
        sum = fr_splat(fr_lane_sum(sum));
        const fr_vec last = LOG ? fr_log(sum) : 1 / sum;
        FR_ALONG(i, n, COLUMNS,
                 k_emit(a, row, i,
                        LOG ? fr_load_some(x + i, n) - most - last : fr_load(powers + i) * last,
                        n));
    }
}

static int k_run(k_args *a) {
    fr_index vectors = fr_ceil_div(COLUMNS, FR_LANES);
    return fr_parallel_with_scratch(a->run, k_tasks, a, COLUMNS > 0 ? ROWS : 0,
                                    vectors * sizeof(fr_vec), (double)ROWS * (vectors * 12 + 60));
}
