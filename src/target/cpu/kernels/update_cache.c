/* Writes the COUNT rows of each head of FRESH after the first STARTS[batch] rows of that head of
 * CACHE, in OUTPUT. CACHE is [BATCHES, HEADS, OLD_CAPACITY, WIDTH] of TYPE, and OUTPUT has CAPACITY
 * rows. FRESH has contiguous rows, and is addressed as attention.c's operands are.
 *
 * If OUTPUT is CACHE itself, only the new rows are touched. A task is one head. */

#define ROW_BYTES (WIDTH * (fr_index)sizeof(TYPE))

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index task = begin; task < end; task++) {
        fr_index batch = task, head = fr_next_digit(&batch, HEADS);
        const fr_index start = ((const int64_t *)a->at[STARTS])[batch];
        char *to = (char *)a->at[OUTPUT] + task * CAPACITY * ROW_BYTES;
        if (a->at[OUTPUT] != a->at[CACHE]) {
            const fr_index kept = CLEARS_REST ? start : OLD_CAPACITY;
            __builtin_memcpy(to, (const char *)a->at[CACHE] + task * OLD_CAPACITY * ROW_BYTES,
                             kept * ROW_BYTES);
            __builtin_memset(to + kept * ROW_BYTES, 0, (CAPACITY - kept) * ROW_BYTES);
        }
        const TYPE *from = (const TYPE *)a->at[FRESH] + FRESH_OFFSET + batch * FRESH_BATCH_STEP +
                           head * FRESH_HEAD_STEP;
        for (fr_index row = 0; row < COUNT; row++)
            __builtin_memcpy(to + (start + row) * ROW_BYTES, from + row * FRESH_ROW_STEP,
                             ROW_BYTES);
    }
}

static int k_run(k_args *a) {
    const fr_index rows = a->at[OUTPUT] == a->at[CACHE] ? COUNT : CAPACITY;
    return fr_parallel(a->run, k_tasks, a, BATCHES * HEADS,
                       (double)BATCHES * HEADS * rows * ROW_BYTES / 8);
}
