/* An inclusive scan by COMBINE along the middle axis of INPUT, which is [OUTER, LENGTH, INNER] of
 * TYPE, into OUTPUT. The running totals have the type TOTAL. */

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    const TYPE *x = a->at[INPUT];
    TYPE *y = a->at[OUTPUT];
    TOTAL *totals = scratch;
    for (fr_index outer = begin; outer < end; outer++) {
        for (fr_index i = 0; i < LENGTH; i++) {
            for (fr_index j = 0, at = (outer * LENGTH + i) * INNER; j < INNER; j++, at++) {
                totals[j] = i == 0 ? x[at] : COMBINE(totals[j], x[at]);
                y[at] = (TYPE)totals[j];
            }
        }
    }
}

static int k_run(k_args *a) {
    return fr_parallel_with_scratch(a->run, k_tasks, a, OUTER, INNER * sizeof(TOTAL),
                                    2.0 * OUTER * LENGTH * INNER);
}
