/* Writes the COUNT rows of each head of FRESH after the first STARTS[batch] rows of that head of
 * CACHE, in OUTPUT. CACHE is [BATCHES, HEADS, OLD_CAPACITY, WIDTH] of TYPE, and OUTPUT has CAPACITY
 * rows. FRESH has contiguous rows, and is addressed as attention.c's operands are.
 *
 * If OUTPUT is CACHE itself, only the new rows are touched. A task is one of the parts of
 * a head's rows. */

#define ROW_BYTES (WIDTH * (fr_index)sizeof(TYPE))

typedef struct {
    k_args args;
    fr_index parts;
} k_job;

/* Writes rows `first` up to `end` of a head: the old ones below `kept`, and then zeros. */
FR_INLINE void k_carry_over(const k_args *a, char *to, const char *from, fr_index first,
                            fr_index end, fr_index kept) {
    kept = fr_min_index(fr_max_index(kept, first), end);
    if (kept > first)
        __builtin_memcpy(to + first * ROW_BYTES, from + first * ROW_BYTES,
                         (kept - first) * ROW_BYTES);
    __builtin_memset(to + kept * ROW_BYTES, 0, (end - kept) * ROW_BYTES);
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    const fr_index parts = ((const k_job *)shared)->parts;
    const int copies = a->at[OUTPUT] != a->at[CACHE];
    const fr_index rows = copies ? CAPACITY : COUNT, share = fr_ceil_div(rows, parts);
    fr_index batch = begin, part = fr_next_digit(&batch, parts),
             head = fr_next_digit(&batch, HEADS);
    for (fr_index task = begin; task < end; task++) {
        const fr_index start = ((const int64_t *)a->at[STARTS])[batch];
        const fr_index plane = batch * HEADS + head, base = copies ? 0 : start;
        const fr_index first = base + fr_min_index(part * share, rows),
                       last = base + fr_min_index((part + 1) * share, rows);
        char *to = (char *)a->at[OUTPUT] + plane * CAPACITY * ROW_BYTES;
        if (copies)
            k_carry_over(a, to, (const char *)a->at[CACHE] + plane * OLD_CAPACITY * ROW_BYTES,
                         first, last, CLEARS_REST ? start : OLD_CAPACITY);
        const TYPE *from = (const TYPE *)a->at[FRESH] + FRESH_OFFSET + batch * FRESH_BATCH_STEP +
                           head * FRESH_HEAD_STEP;
        for (fr_index row = fr_max_index(first, start); row < fr_min_index(last, start + COUNT);
             row++)
            __builtin_memcpy(to + row * ROW_BYTES, from + (row - start) * FRESH_ROW_STEP,
                             ROW_BYTES);
        if (!fr_count_on(&part, parts) && !fr_count_on(&head, HEADS)) batch++;
    }
}

static int k_run(k_args *a) {
    const fr_index rows = a->at[OUTPUT] == a->at[CACHE] ? COUNT : CAPACITY, heads = BATCHES * HEADS;
    if (rows == 0 || heads == 0) return 0;
    const double cycles = (double)heads * rows * ROW_BYTES / 8;
    k_job job = {*a, fr_blocks_for(rows, rows, heads, fr_threads_for(a->run, cycles))};
    return fr_parallel(a->run, k_tasks, &job, heads * job.parts, cycles);
}
