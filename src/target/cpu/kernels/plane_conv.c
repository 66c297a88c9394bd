/* Convolution of a channels-first INPUT, with neighbouring pixels across the lanes.
 *
 * Needs GROUPS, of all images together; GROUP_INPUTS, GROUP_OUTPUTS and OUTPUTS, which count
 * channels; and IN, OUT, TAPS, STRIDE, DILATION and PAD for _D, _H and _W. WEIGHTS is [OUTPUTS,
 * GROUP_INPUTS, taps...]. A row for k_emit is a whole plane.
 *
 * A task is BAND rows by PIECE columns of a group's planes. It first copies what their windows
 * cover into a padded block of BLOCK_FLOATS, with a layer for each input channel and tap of depth.
 * A row of a layer has a line of PITCH floats for each phase of the stride. So every tap is a plain
 * load.
 *
 * A register tile is ROWS rows by ROW_VECTORS vectors. It takes RUN taps of a column of the filter
 * at once, since for those its rows share most of their loads. */

#define LAYERS (GROUP_INPUTS * TAPS_D)
#define ROWS_UNDER(rows) (((rows)-1) * STRIDE_H + (TAPS_H - 1) * DILATION_H + 1)
#define ROW_STEP (STRIDE_W * PITCH)
#define LAYER_STEP (ROWS_UNDER(BAND) * ROW_STEP)
#define TILE_WIDTH (ROW_VECTORS * FR_LANES)

/* ---- The block. */

/* With +0, compilers would call memset, which is slow for so little. */
FR_INLINE void k_clear(float *line, fr_index begin, fr_index end) {
    for (fr_index i = begin; i < end; i += FR_LANES) fr_store(line + i, fr_splat(-0.0f));
}

/* Fewer than a vector of pixels, and then zeros. Picking them from the vectors that they span is
 * several times as fast as loading each. */
FR_INLINE fr_vec k_load_few(const float *from, fr_index count) {
    if (STRIDE_W == 1 || STRIDE_W > 4) return fr_load_every(from, STRIDE_W, (int)count);
    const fr_index span = (count - 1) * STRIDE_W + 1;
    fr_vec picked = fr_splat(0);
    for (fr_index at = 0; at < span; at += FR_LANES) {
        const fr_ivec lanes = fr_lane_numbers() * (int32_t)STRIDE_W - (int32_t)at;
        const fr_vec part = fr_load_part(from + at, (int)fr_min_index(span - at, FR_LANES));
        picked = fr_blend(lanes >= 0, fr_permute(part, lanes), picked);
    }
    return fr_first(picked, (int)count, 0);
}

FR_INLINE void k_copy_phase(float *to, const float *from, fr_index count) {
    if (count < FR_LANES) {
        fr_store(to, k_load_few(from, count));
        return;
    }
    const fr_index last = count - FR_LANES;
    for (fr_index i = 0; i < last; i += FR_LANES)
        fr_store(to + i, fr_load_every(from + i * STRIDE_W, STRIDE_W, FR_LANES));
    fr_store(to + last, fr_load_every(from + last * STRIDE_W, STRIDE_W, FR_LANES));
}

/* How many of a line's `length` pixels lie before column `x`, if the first is at `left`. */
FR_INLINE fr_index k_pixels_before(fr_index x, fr_index left, fr_index length) {
    return fr_min_index(fr_ceil_div(fr_max_index(x - left, 0), STRIDE_W), length);
}

/* Fills one phase's lines from the input's `slice`, which has no `height` if it is padding. */
FR_INLINE void k_fill_lines(const k_args *a, float *line, fr_index slice, fr_index height,
                            fr_index top, fr_index left, fr_index rows, fr_index length, int pads) {
    const fr_index first = k_pixels_before(0, left, length),
                   end = k_pixels_before(IN_W, left, length);
    for (fr_index y = top; y < top + rows; y++, line += ROW_STEP) {
        if ((uint64_t)y >= (uint64_t)height || first == end) {
            if (pads) k_clear(line, 0, length);
            continue;
        }
        const fr_index start = (slice * IN_H + y) * IN_W + left + first * STRIDE_W;
        if (pads) k_clear(line, 0, first);
        k_copy_phase(line + first, (const float *)a->at[INPUT] + start, end - first);
        if (pads) k_clear(line, end, length);
    }
}

FR_INLINE void k_fill_block(const k_args *a, float *block, fr_index group, fr_index z, fr_index y,
                            fr_index x, int pads) {
    const fr_index rows = ROWS_UNDER(fr_round_up(fr_min_index(OUT_H - y, BAND), ROWS));
    const fr_index length = fr_round_up(fr_min_index(OUT_W - x, PIECE), TILE_WIDTH) +
                            (TAPS_W - 1) * DILATION_W / STRIDE_W;
#pragma GCC unroll 1
    for (fr_index layer = 0; layer < LAYERS; layer++) {
        const fr_index depth = z * STRIDE_D - PAD_D + layer % TAPS_D * DILATION_D;
        const fr_index slice = (group * GROUP_INPUTS + layer / TAPS_D) * IN_D + depth;
#pragma GCC unroll 1
        for (fr_index phase = 0; phase < STRIDE_W; phase++)
            k_fill_lines(a, block + layer * LAYER_STEP + phase * PITCH, slice,
                         (uint64_t)depth < (uint64_t)IN_D ? IN_H : 0, y * STRIDE_H - PAD_H,
                         x * STRIDE_W - PAD_W + phase, rows, length, pads);
    }
}

/* ---- The tile. */

/* Accumulates `count` rows of the filter, from row `first` on. The tile's windows start at row
 * `top` of the input. */
FR_INLINE void k_add_taps(const k_args *a, fr_vec total[][ROW_VECTORS], const float *layer,
                          const float *filter, fr_index top, fr_index first, int count) {
    top += first * DILATION_H;
    if (top >= IN_H || top + (ROWS - 1) * STRIDE_H + (count - 1) * DILATION_H < 0) return;
#pragma GCC unroll 1
    for (uint64_t w = 0; w < TAPS_W; w++) {
        const float *pixels = layer + first * DILATION_H * ROW_STEP +
                              w * DILATION_W % STRIDE_W * PITCH + w * DILATION_W / STRIDE_W;
        FR_UNROLLED (h, count) {
            const fr_vec weight = fr_splat(filter[(first + h) * TAPS_W + w]);
            FR_UNROLLED (r, ROWS) {
                const float *row = pixels + (r * STRIDE_H + h * DILATION_H) * ROW_STEP;
                FR_UNROLLED (v, ROW_VECTORS)
                    total[r][v] = fr_fma(fr_load(row + v * FR_LANES), weight, total[r][v]);
            }
        }
    }
}

/* Gives the sums column by column. */
FR_INLINE void k_tile(const k_args *a, fr_vec *tile, const float *layer, const float *filter,
                      fr_index top) {
    fr_vec total[ROWS][ROW_VECTORS];
    FR_UNROLLED (r, ROWS)
        FR_UNROLLED (v, ROW_VECTORS) total[r][v] = fr_splat(0);
#pragma GCC unroll 1
    for (fr_index i = 0; i < LAYERS; i++, layer += LAYER_STEP, filter += TAPS_H * TAPS_W) {
#pragma GCC unroll 1
        for (fr_index h = 0; h < TAPS_H / RUN * RUN; h += RUN)
            k_add_taps(a, total, layer, filter, top, h, RUN);
        if (TAPS_H % RUN)
            k_add_taps(a, total, layer, filter, top, TAPS_H / RUN * RUN, TAPS_H % RUN);
    }
    FR_UNROLLED (r, ROWS)
        FR_UNROLLED (v, ROW_VECTORS) tile[v * ROWS + r] = total[r][v];
}

/* A tile writes to more rows than the CPU's own prefetcher follows. */
FR_INLINE void k_prepare_next(const k_args *a, fr_index plane, fr_index pixel) {
#pragma GCC unroll 1
    for (fr_index r = 0; r < ROWS; r++, pixel += OUT_W)
        FR_UNROLLED (v, ROW_VECTORS) k_prepare(a, plane, pixel + TILE_WIDTH + (v + 1) * FR_LANES);
}

FR_INLINE void k_emit_column(const k_args *a, const fr_vec *sums, fr_index plane, fr_index pixel,
                             fr_index rows, int n) {
#pragma GCC unroll 1
    for (fr_index r = 0; r < rows; r++) k_emit(a, plane, pixel + r * OUT_W, sums[r], n);
}

FR_INLINE void k_plane(const k_args *a, const float *block, fr_index plane, fr_index z,
                       fr_index top, fr_index left) {
    const float *filter =
        (const float *)a->at[WEIGHTS] + plane % OUTPUTS * (LAYERS * TAPS_H * TAPS_W);
    const fr_index bottom = fr_min_index(top + BAND, OUT_H),
                   right = fr_min_index(left + PIECE, OUT_W);
#pragma GCC unroll 1
    for (fr_index y = top; y < bottom; y += ROWS) {
#pragma GCC unroll 1
        for (fr_index x = left; x < right; x += TILE_WIDTH) {
            const fr_index pixel = (z * OUT_H + y) * OUT_W + x;
            fr_vec tile[ROW_VECTORS * ROWS];
            k_prepare_next(a, plane, pixel);
            k_tile(a, tile, block + (y - top) * STRIDE_H * ROW_STEP + (x - left), filter,
                   y * STRIDE_H - PAD_H);
            const fr_vec *sums = tile;
            const fr_index rows = ROWS == 1 ? 1 : fr_min_index(bottom - y, ROWS);
            FR_ALONG(i, n, fr_min_index(right - x, TILE_WIDTH), {
                k_emit_column(a, sums, plane, pixel + i, rows, n);
                sums += ROWS;
            });
        }
    }
}

/* ---- Tasks. */

#define BANDS fr_ceil_div(OUT_H, BAND)
#define PIECES fr_ceil_div(OUT_W, PIECE)

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    fr_index group = begin, piece = fr_next_digit(&group, PIECES);
    fr_index band = fr_next_digit(&group, BANDS), z = fr_next_digit(&group, OUT_D);
    for (fr_index task = begin; task < end; task++) {
        /* If a task is whole planes, the padding of the one before is still in place. */
        k_fill_block(a, scratch, group, z, band * BAND, piece * PIECE,
                     task == begin || OUT_D * BANDS * PIECES > 1);
#pragma GCC unroll 1
        for (fr_index i = 0; i < GROUP_OUTPUTS; i++)
            k_plane(a, scratch, group * GROUP_OUTPUTS + i, z, band * BAND, piece * PIECE);
        if (!fr_count_on(&piece, PIECES) && !fr_count_on(&band, BANDS) && !fr_count_on(&z, OUT_D))
            group++;
    }
}

static int k_run(k_args *a) {
    if (GROUPS == 0) return 0; /* the other sizes of an empty tensor can be enormous */
    const double results = (double)GROUPS * GROUP_OUTPUTS * OUT_D * OUT_H * OUT_W;
    return fr_parallel_with_scratch(a->run, k_tasks, a, GROUPS * OUT_D * BANDS * PIECES,
                                    BLOCK_FLOATS * sizeof(float),
                                    results / FR_LANES * (LAYERS * TAPS_H * TAPS_W + 4));
}
