/* Divides among threads a product whose left operand is packed first. The template before this one
 * defines:
 *
 *   - k_pack_group(a, left, row), which packs GROUP_ROWS rows into LEFT_ROW floats each.
 *   - k_multiply(a, left, first, end, band, work), which finishes at most BLOCK_ROWS packed rows
 *     for one of BANDS of columns, with WORK_FLOATS of working space.
 *
 * With many blocks of rows, a thread packs a block and multiplies it while it is in the cache. With
 * few, the threads pack all rows together, into SHARED_ROWS, and then divide the bands. */

#define GROUPS fr_ceil_div(M, GROUP_ROWS)

typedef struct {
    k_args args;
    fr_index blocks;
} k_job;

FR_INLINE fr_index k_block_start(const k_args *a, fr_index blocks, fr_index block) {
    return fr_min_index(fr_share(GROUPS, blocks, block) * GROUP_ROWS, M);
}

FR_GENERAL_PART void k_blocks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    const k_job *job = shared;
    const k_args *a = &job->args;
    float *work = scratch, *left = work + WORK_FLOATS;
    for (fr_index block = begin; block < end; block++) {
        const fr_index first = k_block_start(a, job->blocks, block),
                       last = k_block_start(a, job->blocks, block + 1);
        for (fr_index row = first; row < last; row += GROUP_ROWS)
            k_pack_group(a, left + (row - first) * LEFT_ROW, row);
        for (fr_index band = 0; band < BANDS; band++) k_multiply(a, left, first, last, band, work);
    }
}

FR_GENERAL_PART void k_shared_groups(const void *shared, fr_index begin, fr_index end,
                                     void *scratch) {
    const k_args *a = shared;
    for (fr_index row = begin * GROUP_ROWS; row < end * GROUP_ROWS; row += GROUP_ROWS)
        k_pack_group(a, (float *)a->at[SHARED_ROWS] + row * LEFT_ROW, row);
}

FR_GENERAL_PART void k_shared_bands(const void *shared, fr_index begin, fr_index end,
                                    void *scratch) {
    const k_job *job = shared;
    const k_args *a = &job->args;
    for (fr_index task = begin; task < end; task++) {
        const fr_index block = task / BANDS, first = k_block_start(a, job->blocks, block);
        k_multiply(a, (const float *)a->at[SHARED_ROWS] + first * LEFT_ROW, first,
                   k_block_start(a, job->blocks, block + 1), task % BANDS, scratch);
    }
}

FR_GENERAL_PART int k_run(k_args *a) {
    if (M == 0) return 0;
    const double cycles =
        fr_override_cost((double)fr_max_index(M, 4) * fr_ceil_div(N, FR_LANES) * K / 2, SPREAD);
    const int threads = fr_threads_for(a->run, cycles);
    k_job job = {*a, fr_ceil_div(GROUPS, BLOCK_ROWS / GROUP_ROWS)};
    if (job.blocks >= 4 * threads || M > MAX_SHARED_ROWS) {
        job.blocks = fr_blocks_for(GROUPS, BLOCK_ROWS / GROUP_ROWS, 1, threads);
        return fr_parallel_with_scratch(a->run, k_blocks, &job, job.blocks,
                                        (WORK_FLOATS + BLOCK_ROWS * LEFT_ROW) * sizeof(float),
                                        cycles);
    }
    job.blocks = fr_blocks_for(GROUPS, BLOCK_ROWS / GROUP_ROWS, BANDS, threads);
    const int status = fr_parallel(a->run, k_shared_groups, a, GROUPS, threads > 1 ? cycles : 0);
    return status ? status
                  : fr_parallel_with_scratch(a->run, k_shared_bands, &job, job.blocks * BANDS,
                                             WORK_FLOATS * sizeof(float), cycles);
}
