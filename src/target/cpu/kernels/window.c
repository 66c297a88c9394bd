/* Depthwise convolution and pooling of INPUT, a vector of channels at a time.
 *
 * Needs IMAGES, CHANNELS, and IN, OUT, TAPS, STRIDE, DILATION and PAD for _D, _H and _W; FILL, the
 * value of the padding; and STEP(total, x, weight), which accumulates one tap. A convolution has
 * the operand WEIGHTS, of [vectors, taps..., GROUP_INPUTS, FR_LANES], where GROUP_INPUTS divides
 * FR_LANES. Pooling has none, and its STEP ignores `weight`.
 *
 * PIXELS neighbours in a row of the result are computed at once, and share most of their loads. A
 * task does so for BAND rows, one vector of channels after another, so that the inputs and weights
 * which the rows share are still in the first cache. It reads through a table of pointers, in which
 * padding points to a row of FILL, so edges need no special code. */

#define SPAN ((PIXELS - 1) * STRIDE_W + (TAPS_W - 1) * DILATION_W + 1)
#define TAP_ROWS (TAPS_D * TAPS_H)
#define TABLE_ROWS (TAP_ROWS + (BAND - 1) * STRIDE_H)

/* A row of the table has each pixel that the windows span. But if most of those lie between the
 * taps, it has an entry for each tap of each window. */
#define SPARSE (SPAN > PIXELS * TAPS_W)
#define ENTRIES (SPARSE ? PIXELS * TAPS_W : SPAN)
#define ENTRY(p, w) (SPARSE ? (p) + (w)*PIXELS : (p)*STRIDE_W + (w)*DILATION_W)
#define OFFSET_OF(entry)                                                                           \
    (SPARSE ? (entry) % PIXELS * STRIDE_W + (entry) / PIXELS * DILATION_W : (entry))

/* The taps that are unrolled at once. */
#define RUN (TAPS_W > 32 ? 8 : TAPS_W)

typedef const float *k_table_row[ENTRIES];

/* Accumulates `count` taps of row `h`, from `first` on. If groups have several input channels, each
 * lane reads channel `member` of its own group. */
FR_INLINE void k_add_taps(const k_args *a, fr_vec *total, const float *const *pixels, int h,
                          int first, int count, int member, fr_index channel, int n) {
#ifdef WEIGHTS
    const float *weights = (const float *)a->at[WEIGHTS] +
                           channel * (TAP_ROWS * TAPS_W * GROUP_INPUTS) +
                           ((h * TAPS_W + first) * GROUP_INPUTS + member) * FR_LANES;
#endif
    FR_UNROLLED (w, count) {
#ifdef WEIGHTS
        fr_vec weight = fr_load(weights + w * GROUP_INPUTS * FR_LANES);
#endif
        FR_UNROLLED (p, PIXELS) {
            const float *pixel = pixels[ENTRY(p, first + w)] + channel;
            fr_vec x = GROUP_INPUTS == FR_LANES ? fr_splat(pixel[member]) : fr_load_some(pixel, n);
            if (GROUP_INPUTS > 1 && GROUP_INPUTS < FR_LANES)
                x = fr_permute(x, (fr_lane_numbers() & -(int)GROUP_INPUTS) + member);
            total[p] = STEP(total[p], x, weight);
        }
    }
}

/* The rows of taps that lie above row `y` of the input, for a window that starts at `top`. */
FR_INLINE int k_rows_above(const k_args *a, fr_index top, fr_index y) {
    return (int)fr_min_index(fr_ceil_div(fr_max_index(y - top, 0), DILATION_H), TAPS_H);
}

FR_INLINE void k_run_of_pixels(const k_args *a, k_table_row *table, fr_index top, fr_index pixel,
                               int valid, fr_index channel, int n) {
    fr_vec total[PIXELS];
    FR_UNROLLED (p, PIXELS) total[p] = fr_splat(FILL);
    /* For the next task: its results, and the rows that no earlier window has read. */
    if (PREFETCH && STRIDE_W == 1)
        FR_UNROLLED (p, PIXELS) k_prepare(a, pixel + PIXELS + p, channel);
    if (PREFETCH && !SPARSE && STRIDE_H * STRIDE_W <= 64) {
        FR_UNROLLED (h, fr_min_index(STRIDE_H, TAPS_H))
            FR_UNROLLED (w, fr_min_index(PIXELS * STRIDE_W, SPAN))
                __builtin_prefetch(table[TAP_ROWS - 1 - h][ENTRIES - 1 - w] + channel +
                                   PIXELS * STRIDE_W * CHANNELS);
    }
    const int end = SKIPS_PADDING ? k_rows_above(a, top, IN_H) : TAP_ROWS;
    FR_UNROLL(UNROLL)
    for (int h = SKIPS_PADDING ? k_rows_above(a, top, 0) : 0; h < end; h++) {
#pragma GCC unroll 1
        for (int member = 0; member < GROUP_INPUTS; member++) {
            for (int w = 0; w + RUN <= TAPS_W; w += RUN)
                k_add_taps(a, total, table[h], h, w, RUN, member, channel, n);
            if (TAPS_W % RUN)
                k_add_taps(a, total, table[h], h, TAPS_W / RUN * RUN, TAPS_W % RUN, member, channel,
                           n);
        }
    }
    FR_UNROLLED (p, PIXELS)
        if (FR_IF_CONSTANT(OUT_W, OUT_W % PIXELS == 0, 0) || p < valid)
            k_emit(a, pixel + p, channel, total[p], n);
}

FR_INLINE void k_channels(const k_args *a, k_table_row *table, fr_index y, fr_index pixel,
                          int valid, fr_index channel, int n) {
    const fr_index rows = BAND == 1 ? 1 : fr_min_index(BAND, OUT_H - y);
#pragma GCC unroll 1
    for (fr_index r = 0; r < rows; r++)
        k_run_of_pixels(a, table + r * STRIDE_H, (y + r) * STRIDE_H - PAD_H, pixel + r * OUT_W,
                        valid, channel, n);
}

FR_INLINE void k_fill_table(const k_args *a, k_table_row *table, const float *padding,
                            fr_index image, fr_index front, fr_index top, fr_index left) {
#pragma GCC unroll 1
    for (int h = 0; h < TABLE_ROWS; h++) {
        const int slice = TAPS_D == 1 ? 0 : h / TAPS_H;
        fr_index z = front + slice * DILATION_D, y = top + (h - slice * TAPS_H) * DILATION_H;
        fr_index start = (((image * IN_D + z) * IN_H + y) * IN_W + left) * CHANNELS;
        uint64_t width = (uint64_t)z < (uint64_t)IN_D && (uint64_t)y < (uint64_t)IN_H ? IN_W : 0;
        FR_UNROLL(32)
        for (int e = 0; e < ENTRIES; e++)
            table[h][e] = (uint64_t)(left + OFFSET_OF(e)) < width
                              ? (const float *)a->at[INPUT] + (start + OFFSET_OF(e) * CHANNELS)
                              : padding;
    }
}

#define RUNS fr_ceil_div(OUT_W, PIXELS)
#define BANDS fr_ceil_div(OUT_H, BAND)
#define CHANNEL_VECTORS fr_ceil_div(CHANNELS, FR_LANES)

typedef struct {
    k_args args;
    fr_index channel_blocks; /* more than 1 if the pixels make too few tasks */
} k_job;

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index c = 0; c < CHANNELS; c += FR_LANES)
        fr_store((float *)scratch + c, fr_splat(FILL));
    const fr_index channel_blocks = ((const k_job *)shared)->channel_blocks;
    fr_index image = begin, block = fr_next_digit(&image, channel_blocks),
             run = fr_next_digit(&image, RUNS);
    fr_index band = fr_next_digit(&image, BANDS), z = OUT_D == 1 ? 0 : fr_next_digit(&image, OUT_D);
    for (fr_index task = begin; task < end; task++) {
        k_table_row table[TABLE_ROWS];
        const fr_index x = run * PIXELS, y = band * BAND;
        const fr_index pixel = ((image * OUT_D + z) * OUT_H + y) * OUT_W + x;
        const int valid = (int)fr_min_index(OUT_W - x, PIXELS);
        k_fill_table(a, table, scratch, image, z * STRIDE_D - PAD_D, y * STRIDE_H - PAD_H,
                     x * STRIDE_W - PAD_W);
        const fr_index share =
            channel_blocks == 1 ? CHANNEL_VECTORS : fr_ceil_div(CHANNEL_VECTORS, channel_blocks);
        for (fr_index v = block * share; v < fr_min_index((block + 1) * share, CHANNEL_VECTORS);
             v++) {
            if (CHANNELS % FR_LANES == 0 || v < CHANNELS / FR_LANES)
                k_channels(a, table, y, pixel, valid, v * FR_LANES, FR_LANES);
            else
                k_channels(a, table, y, pixel, valid, v * FR_LANES, CHANNELS % FR_LANES);
        }
        if (!fr_count_on(&block, channel_blocks) && !fr_count_on(&run, RUNS) &&
            !fr_count_on(&band, BANDS) && !fr_count_on(&z, OUT_D))
            image++;
    }
}

static int k_run(k_args *a) {
    if (CHANNELS == 0) return 0; /* the other sizes of an empty tensor can be enormous */
    const fr_index patches = IMAGES * OUT_D * BANDS * RUNS;
    if (patches == 0) return 0;
    const double cycles = fr_override_cost((double)patches * CHANNEL_VECTORS * BAND * PIXELS *
                                               (TAP_ROWS * TAPS_W * GROUP_INPUTS + 2),
                                           SPREAD);
    k_job job = {*a, fr_blocks_for(CHANNEL_VECTORS, CHANNEL_VECTORS, patches,
                                   fr_threads_for(a->run, cycles))};
    return fr_parallel_with_scratch(a->run, k_tasks, &job, patches * job.channel_blocks,
                                    (CHANNEL_VECTORS + 1) * sizeof(fr_vec), cycles);
}
