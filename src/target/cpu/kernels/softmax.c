/* Softmax, or its logarithm if LOG, of ROWS rows of COLUMNS. A task is a row. For the
 * logarithm, the greatest elements are counted apart from the sum: see ops/layers.c. */

/* Most of a long row is taken RUN vectors at a time, which do not wait for one another. */
#define RUN 4
#define IN_RUNS (COLUMNS >= 256 ? COLUMNS - COLUMNS % (RUN * FR_LANES) : 0)

/* It may miss a NaN, but the sum does not. */
FR_INLINE float k_maximum(const k_args *a, const float *x) {
    const float lowest = -__builtin_inff();
    fr_vec maximum = fr_splat(lowest);
    for (fr_index i = 0; i < IN_RUNS; i += RUN * FR_LANES) {
        fr_vec run = fr_load(x + i);
        FR_UNROLLED (j, RUN - 1) run = fr_at_least(run, fr_load(x + i + (j + 1) * FR_LANES));
        maximum = fr_at_least(maximum, run);
    }
    FR_ALONG(i, n, COLUMNS - IN_RUNS,
             maximum = fr_at_least(maximum, fr_first(fr_load_some(x + IN_RUNS + i, n), n, lowest)));
    return fr_lane_max(maximum);
}

/* The terms of the sum, for `n` elements. */
FR_INLINE fr_vec k_terms(const float *x, int n, fr_vec maximum, float *exps, fr_vec *ties) {
    fr_vec shifted = fr_load_some(x, n) - maximum, e = fr_exp_bounded(shifted);
    if (LOG) {
        *ties += fr_first(fr_blend(shifted == 0, fr_splat(1), fr_splat(0)), n, 0);
        e = fr_blend(shifted == 0, fr_splat(0), e);
    } else {
        fr_store(exps, e);
    }
    return fr_first(e, n, 0);
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    float *exps = scratch;
    for (fr_index row = begin; row < end; row++) {
        const float *x = k_row(a, row, exps); /* x may be in `exps`, and is then overwritten */
        const fr_vec maximum = fr_splat(k_maximum(a, x));
        fr_vec ties = fr_splat(0);
        fr_long_sum terms = {0};
        for (fr_index i = 0; i < IN_RUNS;) {
            fr_vec run = fr_splat(0);
            FR_UNROLLED (j, RUN) {
                /* Only this pass computes for longer than it waits for memory. */
                k_prepare(a, row, i);
                run += k_terms(x + i, FR_LANES, maximum, exps + i, &ties);
                i += FR_LANES;
            }
            fr_add_term(&terms, run);
        }
        FR_ALONG(
            i, n, COLUMNS - IN_RUNS,
            fr_add_term(&terms, k_terms(x + IN_RUNS + i, n, maximum, exps + IN_RUNS + i, &ties)));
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
