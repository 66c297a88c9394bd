/* Writes to POSITIONS the indices of the K best elements in each of the ROWS rows of INPUT, which
 * have LENGTH elements of TYPE. The best are the largest if LARGEST, and otherwise the smallest;
 * NaN counts as the largest. A heap holds the best so far with the worst of them on top, so most
 * elements cost one comparison. A task is a row. */

FR_INLINE int k_above(TYPE x, TYPE y) { return x > y || (x != x && y == y); }

FR_INLINE int k_better(const TYPE *x, int64_t i, int64_t j) {
    if (k_above(x[i], x[j])) return LARGEST;
    return k_above(x[j], x[i]) ? !LARGEST : i < j;
}

/* The first index from `i` on whose element is better than `worst`; or `end`. */
FR_INLINE fr_index k_next_better(const TYPE *x, fr_index i, fr_index end, TYPE worst) {
    for (; i < end; i++) {
        if (LARGEST ? x[i] <= worst : x[i] >= worst) continue;
        if (LARGEST ? k_above(x[i], worst) : k_above(worst, x[i])) break;
    }
    return i;
}

/* Inserts `item` into the heap at `hole`, and sifts it down. */
static void k_sift_down(const TYPE *x, int64_t *heap, fr_index size, fr_index hole, int64_t item) {
    for (fr_index child; (child = 2 * hole + 1) < size; hole = child) {
        if (child + 1 < size && k_better(x, heap[child], heap[child + 1])) child++;
        if (!k_better(x, item, heap[child])) break;
        heap[hole] = heap[child];
    }
    heap[hole] = item;
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index row = begin; row < end; row++) {
        const TYPE *x = (const TYPE *)a->at[INPUT] + row * LENGTH;
        int64_t *heap = (int64_t *)a->at[POSITIONS] + row * K;
        for (fr_index i = K - 1; i >= 0; i--) k_sift_down(x, heap, K, i, i);
        for (fr_index i = k_next_better(x, K, LENGTH, x[heap[0]]); i < LENGTH;
             i = k_next_better(x, i + 1, LENGTH, x[heap[0]]))
            k_sift_down(x, heap, K, 0, i);
        for (fr_index size = K - 1; size > 0; size--) {
            int64_t worst = heap[0];
            k_sift_down(x, heap, size, 0, heap[size]);
            heap[size] = worst;
        }
    }
}

static int k_run(k_args *a) {
    return fr_parallel(a->run, k_tasks, a, K > 0 ? ROWS : 0, (double)ROWS * (3 * LENGTH + 60 * K));
}
