/* The minimum and the maximum of 0 and the COUNT floats of INPUT, into EXTREMES; NaN if any is NaN.
 * A task is one of PARTS parts, and has its own cache line of PARTIAL_EXTREMES. */

typedef struct {
    _Alignas(FR_ALIGNMENT) float low;
    float high;
} k_pair;

/* Without `keep_nans`, this uses the fast minimum and maximum, which can drop a NaN. It then
 * returns false if any x * 0 was not 0, which means a NaN or an infinity, and the caller scans
 * again. */
FR_INLINE int k_scan(const float *x, fr_index count, k_pair *found, int keep_nans) {
    fr_vec low[4] = {{0}}, high[4] = {{0}}, nonfinite[4] = {{0}};
    fr_index start = 0;
    for (; !keep_nans && start + 4 * FR_LANES <= count; start += 4 * FR_LANES) {
        FR_UNROLLED (j, 4) {
            fr_vec v = fr_load(x + start + j * FR_LANES);
            low[j] = fr_at_most(low[j], v);
            high[j] = fr_at_least(high[j], v);
            nonfinite[j] = fr_fma(v, fr_splat(0), nonfinite[j]);
        }
    }
    FR_ALONG(i, n, count - start, {
        fr_vec v = fr_load_some(x + start + i, n);
        low[0] = fr_min(low[0], v);
        high[0] = fr_max(high[0], v);
    });
    found->low = fr_lane_min(fr_min(fr_min(low[0], low[1]), fr_min(low[2], low[3])));
    found->high = fr_lane_max(fr_max(fr_max(high[0], high[1]), fr_max(high[2], high[3])));
    return fr_lane_sum((nonfinite[0] + nonfinite[1]) + (nonfinite[2] + nonfinite[3])) == 0;
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    const fr_index vectors = fr_ceil_div(COUNT, FR_LANES);
    const fr_index start = fr_min_index(fr_share(vectors, PARTS, begin) * FR_LANES, COUNT);
    const fr_index count = fr_min_index(fr_share(vectors, PARTS, end) * FR_LANES, COUNT) - start;
    const float *x = (const float *)a->at[INPUT] + start;
    k_pair *pairs = a->at[PARTIAL_EXTREMES];
    if (!k_scan(x, count, &pairs[begin], 0)) k_scan(x, count, &pairs[begin], 1);
    for (fr_index part = begin + 1; part < end; part++) pairs[part].low = pairs[part].high = 0;
}

static int k_run(k_args *a) {
    int status = fr_parallel(a->run, k_tasks, a, PARTS, 2.0 * COUNT / FR_LANES);
    float low = 0, high = 0, *extremes = a->at[EXTREMES];
    for (const k_pair *p = a->at[PARTIAL_EXTREMES];
         p < (const k_pair *)a->at[PARTIAL_EXTREMES] + PARTS; p++) {
        low = FR_LESSER(p->low, low);
        high = FR_GREATER(p->high, high);
    }
    extremes[0] = low;
    extremes[1] = high;
    return status;
}
