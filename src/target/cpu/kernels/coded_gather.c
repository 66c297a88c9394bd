/* After codes.c: looks up COUNT rows of K weights, by INDICES. A row is one lane of a strip, which
 * is the layout of a product with the same table, so that the artifact stores it once. */

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index i = begin; i < end; i++) {
        const fr_index row = fr_look_up(((const INDEX_TYPE *)a->at[INDICES])[i], N, a->fault);
        float *y = (float *)a->at[OUTPUT] + i * K;
        for (fr_index k = 0; k < K; k += TERMS) {
            float weights[TERMS][FR_LANES];
            k_decode(a, weights[0], FR_LANES, row / FR_LANES, k / TERMS, k / TERMS + 1);
            for (fr_index t = 0; t < fr_min_index(TERMS, K - k); t++)
                y[k + t] = weights[t][row % FR_LANES];
        }
    }
}

static int k_run(k_args *a) { return fr_parallel(a->run, k_tasks, a, COUNT, 4.0 * COUNT * K); }
