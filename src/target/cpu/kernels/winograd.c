/* Winograd's convolution of INPUT. It follows winograd_transforms.c, and winograd_channels.c or
 * winograd_phases.c for the input transform of a tile.
 *
 * Needs IMAGES, CHANNELS, N (the output channels), PLANES, and IN, OUT, PAD, STRIDE, PHASES, TILE
 * and POINTS for _H and _W. The PHASES pixels within a stride count as extra channels, DEPTH in
 * all. WEIGHTS is transformed already, to [panels, planes, DEPTH, width], and is prefetched
 * PREFETCH_DISTANCE planes early. With PREFETCH_RESULT, so is what the epilogue needs for the next
 * tile.
 *
 * A block of at most BLOCK_TILES tiles is transformed into one matrix for each plane. Then, a panel
 * at a time, each matrix is multiplied by its weights, and the products are transformed back while
 * they are still in the cache. */

FR_DEFINE_TILE_ADD(k_tile_add, UNROLL, PREFETCHES, float, fr_add_scaled)

typedef struct {
    k_args args;
    fr_index blocks, parts; /* a block's panels are divided into `parts` tasks */
    fr_index first, count;  /* the block that the threads share, if they do */
    fr_index per_panel;     /* the tasks of its stage for each panel */
    int stage;
} k_job;

/* ---- One tile. */

FR_PART void k_transform(const k_args *a, fr_index tile, float *to) {
    const k_corner at = k_corner_of(a, tile);
    k_transform_phases(
        a, (k_corner){at.image, at.top * STRIDE_H - PAD_H, at.left * STRIDE_W - PAD_W}, to);
#ifdef CHECKED /* one more float, in the first plane, says whether the tile is uneven */
    to[DEPTH] = (float)k_is_uneven(a, at.image, at.top, at.left);
#endif
}

FR_INLINE void k_finish_channels(const k_args *a, k_corner at, const float *products,
                                 fr_index column, int n) {
    fr_vec halfway[TILE_H][POINTS_W], m[8];
#pragma GCC unroll 1
    for (int w = 0; w < POINTS_W; w++) {
        FR_UNROLLED (h, POINTS_H) m[h] = fr_load(products + (h * POINTS_W + w) * PRODUCT_PLANE);
        FR_UNROLLED (h, TILE_H) halfway[h][w] = k_backward(POINTS_H, TILE_H, h, m);
    }
    fr_index rows = fr_min_index(OUT_H - at.top, TILE_H), columns = OUT_W - at.left;
#pragma GCC unroll 1
    for (fr_index h = 0; h < rows; h++) {
        fr_index pixel = (at.image * OUT_H + at.top + h) * OUT_W + at.left;
        FR_UNROLLED (w, POINTS_W) m[w] = halfway[h][w];
        FR_UNROLLED (w, TILE_W)
            if (FR_IF_CONSTANT(OUT_W, OUT_W % TILE_W == 0, 0) || w < columns)
                k_emit(a, pixel + w, column, k_backward(POINTS_W, TILE_W, w, m), n);
    }
}

/* ---- One block. */

#define X_DEPTH_STEP 1

FR_PART void k_short_tile(float *sums, fr_terms *t) {
    const k_args *a __attribute__((unused)) = t->args;
    FR_SHORT_TILE(FR_SUM_TERMS, SHORT_ROWS, ROWS, VECTORS, sums, t);
}

/* Multiplies the inputs of `count` tiles by a panel, in some planes. */
FR_PART void k_multiply_panel(const k_args *shared, const float *inputs, fr_index count,
                              fr_index panel, fr_index first_plane, fr_index planes,
                              float *products) {
    FR_LOCAL_ARGS(k_args, a, shared);
    const float *x = inputs + first_plane * INPUT_PLANE;
    const float *y = (const float *)a->at[WEIGHTS] + (panel * PLANES + first_plane) * DEPTH * WIDTH;
    float *to = products + first_plane * PRODUCT_PLANE;
    fr_lookahead ahead = fr_look_ahead(y, WIDTH, fr_ceil_div(count, ROWS), PREFETCHES);
    for (fr_index plane = 0; plane < planes; plane++) {
        ahead.address = (uintptr_t)(y + PREFETCH_DISTANCE * DEPTH * WIDTH);
        fr_index t = 0;
        for (; t + ROWS <= count; t += ROWS) {
            fr_tile sum;
            const float *rows[FR_TILE_ROWS];
            fr_tile_rows(rows, ROWS, ROWS, x + t * INPUT_ROW, INPUT_ROW);
            fr_tile_clear(sum, ROWS, VECTORS);
            k_tile_add(sum, ROWS, VECTORS, rows, 1, y, WIDTH, DEPTH,
                       PREFETCH_DISTANCE ? &ahead : NULL);
            fr_tile_store(sum, ROWS, VECTORS, to + t * WIDTH, WIDTH);
        }
        if (LAST_ROWS != 0 && t < count) {
            fr_terms rest;
            rest.y[0] = y, rest.segments = 1, rest.depth = DEPTH, rest.resumes = 0;
            rest.args = shared, rest.ahead = ahead;
            fr_tile_rows(rest.x[0], ROWS, (int)LAST_ROWS, x + t * INPUT_ROW, INPUT_ROW);
            k_short_tile(to + t * WIDTH, &rest);
        }
        x += INPUT_PLANE, y += DEPTH * WIDTH, to += PRODUCT_PLANE;
    }
}

FR_INLINE void k_prepare_tile(const k_args *a, k_corner at, fr_index column) {
#pragma GCC unroll 1
    for (fr_index h = 0; h < TILE_H; h++)
        FR_UNROLLED (w, TILE_W)
            k_prepare(a, (at.image * OUT_H + at.top + h) * OUT_W + at.left + w, column);
}

/* Transforms a panel of `count` tiles back, and emits it. */
FR_PART void k_finish_panel(const k_args *shared, const float *inputs, fr_index first,
                            fr_index count, fr_index panel, const float *products) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index t = 0; t < count; t++) {
        k_corner at = k_corner_of(a, first + t);
#ifdef CHECKED
        if (inputs[t * INPUT_ROW + DEPTH] != 0) {
            for (fr_index h = at.top; h < fr_min_index(at.top + TILE_H, OUT_H); h++)
                for (fr_index w = at.left; w < fr_min_index(at.left + TILE_W, OUT_W); w++)
                    k_sum_plainly(shared, at.image, h, w, panel);
            continue;
        }
#endif
        const k_corner next = k_corner_of(a, first + t + 1);
        const fr_index column = panel * PANEL_WIDTH, width = fr_min_index(PANEL_WIDTH, N - column);
#pragma GCC unroll 1
        for (fr_index j = 0; j < width; j += FR_LANES) {
            int n = N % FR_LANES ? (int)fr_min_index(N - column - j, FR_LANES) : FR_LANES;
            if (PREFETCH_RESULT) k_prepare_tile(a, next, column + j);
            k_finish_channels(a, at, products + t * PANEL_WIDTH + j, column + j, n);
        }
    }
}

FR_INLINE void k_panel(const k_args *a, const float *inputs, fr_index first, fr_index count,
                       fr_index panel, float *products) {
    k_multiply_panel(a, inputs, count, panel, 0, PLANES, products);
    k_finish_panel(a, inputs, first, count, panel, products);
}

FR_INLINE fr_index k_block_start(const k_args *a, fr_index blocks, fr_index block) {
    return fr_min_index(fr_share(fr_ceil_div(TILES, ROWS), blocks, block) * ROWS, TILES);
}

/* ---- With many blocks, each thread takes whole blocks. */

FR_GENERAL_PART void k_blocks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    const k_job *job = shared;
    const k_args *a = &job->args;
    float *products = scratch, *inputs = products + PLANES * PRODUCT_PLANE;
    for (fr_index task = begin; task < end; task++) {
        fr_index part = task, block = fr_next_digit(&part, job->blocks);
        fr_index first = k_block_start(a, job->blocks, block);
        fr_index count = k_block_start(a, job->blocks, block + 1) - first;
        for (fr_index t = 0; t < count; t++) k_transform(a, first + t, inputs + t * INPUT_ROW);
        for (fr_index panel = fr_share(PANELS, job->parts, part);
             panel < fr_share(PANELS, job->parts, part + 1); panel++)
            k_panel(a, inputs, first, count, panel, products);
    }
}

/* ---- With few blocks, the threads transform a block together, into SHARED_INPUTS, and then divide
 * its panels, so that the weights are read once. With too few panels for that, they divide the
 * planes, into SHARED_PRODUCTS, and then the tiles again. */

enum { k_TRANSFORM, k_PANELS, k_PLANES, k_FINISH };

FR_GENERAL_PART void k_shared_block(const void *shared, fr_index begin, fr_index end,
                                    void *scratch) {
    const k_job *job = shared;
    const k_args *a = &job->args;
    float *inputs = a->at[SHARED_INPUTS];
    for (fr_index task = begin; task < end; task++) {
        fr_index panel = task, i = fr_next_digit(&panel, job->per_panel);
        float *products = (float *)a->at[SHARED_PRODUCTS] + panel * PLANES * PRODUCT_PLANE;
        if (job->stage == k_TRANSFORM)
            k_transform(a, job->first + i, inputs + i * INPUT_ROW);
        else if (job->stage == k_PANELS)
            k_panel(a, inputs, job->first, job->count, panel, scratch);
        else if (job->stage == k_PLANES)
            k_multiply_panel(a, inputs, job->count, panel, i, 1, products);
        else
            k_finish_panel(a, inputs + i * INPUT_ROW, job->first + i, 1, panel,
                           products + i * WIDTH);
    }
}

FR_INLINE int k_run_stage(k_job *job, int stage, double cycles) {
    const k_args *a = &job->args;
    job->stage = stage;
    job->per_panel = stage == k_PANELS ? 1 : stage == k_PLANES ? PLANES : job->count;
    return fr_parallel_with_scratch(
        a->run, k_shared_block, job, job->per_panel * (stage == k_TRANSFORM ? 1 : PANELS),
        stage == k_PANELS ? PLANES * PRODUCT_PLANE * sizeof(float) : 0, cycles);
}

/* The values of SPLIT. Threads divide the blocks; or they divide the panels of a block, whose
 * inputs they either transform together or each transform privately. */
enum { k_BY_SIZE, k_BLOCKS, k_SHARED_INPUTS, k_PRIVATE_INPUTS };

FR_GENERAL_PART int k_run(k_args *a) {
    if (TILES == 0) return 0;
    fr_index groups = fr_ceil_div(TILES, ROWS), products = PLANES * PRODUCT_PLANE * sizeof(float);
    double cycles = fr_override_cost((double)TILES * PLANES * DEPTH * PANELS * VECTORS / 2, SPREAD);
    int threads = fr_threads_for(a->run, cycles);
    k_job job = {*a, fr_ceil_div(groups, BLOCK_TILES / ROWS),
                 SPLIT == k_PRIVATE_INPUTS ? fr_min_index(threads, PANELS) : 1};
    int many = job.blocks % threads == 0 || job.blocks > 2 * threads;
    int by_planes = SPLIT == k_BY_SIZE && PANELS < threads && groups < 2 * (threads - 2);
    if (!by_planes && (threads == 1 || PANELS < threads ||
                       (SPLIT == k_BY_SIZE ? many : SPLIT != k_SHARED_INPUTS))) {
        job.blocks = fr_blocks_for(groups, BLOCK_TILES / ROWS, job.parts, threads);
        return fr_parallel_with_scratch(a->run, k_blocks, &job, job.blocks * job.parts,
                                        products + PLANES * INPUT_PLANE * sizeof(float), cycles);
    }
    int status = 0;
    for (fr_index block = 0; block < job.blocks && status == 0; block++) {
        job.first = k_block_start(a, job.blocks, block);
        job.count = k_block_start(a, job.blocks, block + 1) - job.first;
#pragma GCC unroll 1
        for (int stage = k_TRANSFORM; stage <= k_FINISH; stage++)
            if (status == 0 && (stage == k_TRANSFORM || (stage == k_PANELS) != by_planes))
                status = k_run_stage(&job, stage, cycles);
    }
    return status;
}
