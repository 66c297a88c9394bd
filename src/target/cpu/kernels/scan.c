/* An inclusive scan by COMBINE along the middle axis of INPUT, which is [OUTER, LENGTH, INNER] of
 * TYPE, into OUTPUT. The running totals have the type TOTAL. */

/* With a constant `count`, compilers vectorize this. */
FR_INLINE void k_advance(TOTAL *restrict totals, const TYPE *restrict x, TYPE *restrict y,
                         fr_index count) {
    for (fr_index j = 0; j < count; j++) {
        totals[j] = COMBINE(totals[j], x[j]);
        y[j] = (TYPE)totals[j];
    }
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    enum { RUN = 16 };
    FR_LOCAL_ARGS(k_args, a, shared);
    TOTAL only = 0, *totals = INNER == 1 ? &only : scratch;
    for (fr_index outer = begin; outer < end && LENGTH > 0; outer++) {
        const TYPE *x = (const TYPE *)a->at[INPUT] + outer * LENGTH * INNER;
        TYPE *y = (TYPE *)a->at[OUTPUT] + outer * LENGTH * INNER;
        for (fr_index j = 0; j < INNER; j++) totals[j] = y[j] = x[j];
        for (fr_index at = INNER; at < LENGTH * INNER; at += INNER) {
            fr_index j = 0;
            for (; j + RUN <= INNER; j += RUN) k_advance(totals + j, x + at + j, y + at + j, RUN);
            k_advance(totals + j, x + at + j, y + at + j, INNER - j);
        }
    }
}

static int k_run(k_args *a) {
    return fr_parallel_with_scratch(a->run, k_tasks, a, OUTER, INNER * sizeof(TOTAL),
                                    2.0 * OUTER * LENGTH * INNER);
}
