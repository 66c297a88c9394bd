/* Softmax, or its logarithm if LOG, of ROWS rows of COLUMNS. A task is a row. For the
 * logarithm, the greatest elements are counted apart from the sum: see ops/layers.c. */

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    float *exps = scratch;
    for (fr_index row = begin; row < end; row++) {
        const float *x = k_row(a, row, exps); /* x may be in `exps`, and is then overwritten */
        fr_vec maximum = fr_splat(-__builtin_inff()), ties = fr_splat(0);
        fr_long_sum terms = {0};
        /* The maximum may miss a NaN, but the sum does not. */
        FR_ALONG(i, n, COLUMNS,
                 maximum =
                     fr_at_least(maximum, fr_first(fr_load_some(x + i, n), n, -__builtin_inff())));
        maximum = fr_splat(fr_lane_max(maximum));
        FR_ALONG(i, n, COLUMNS, {
            fr_vec shifted = fr_load_some(x + i, n) - maximum, e = fr_exp_bounded(shifted);
            if (LOG) {
                ties += fr_first(fr_blend(shifted == 0, fr_splat(1), fr_splat(0)), n, 0);
                e = fr_blend(shifted == 0, fr_splat(0), e);
            } else {
                fr_store(exps + i, e);
            }
            fr_add_term(&terms, fr_first(e, n, 0));
        });
        const fr_vec sum = fr_splat(fr_lane_sum(fr_total(&terms)));
        const fr_vec normalizer = LOG ? fr_log1p(sum + (fr_lane_sum(ties) - 1)) : 1 / sum;
        FR_ALONG(i, n, COLUMNS,
                 k_emit(a, row, i,
                        LOG ? fr_load_some(x + i, n) - maximum - normalizer
                            : fr_load(exps + i) * normalizer,
                        n));
    }
}

static int k_run(k_args *a) {
    fr_index vectors = fr_ceil_div(COLUMNS, FR_LANES);
    return fr_parallel_with_scratch(a->run, k_tasks, a, COLUMNS > 0 ? ROWS : 0,
                                    vectors * sizeof(fr_vec), (double)ROWS * (vectors * 12 + 60));
}
