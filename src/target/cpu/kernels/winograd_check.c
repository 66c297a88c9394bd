/* For winograd.c, which follows it: the check of a raw input that target/common/winograd.h
 * describes, and the plain sum for a tile that fails it.
 *
 * GAINS has each channel's largest weight, repeated for a row of a tile's pixels. PLAIN_WEIGHTS is
 * [panels, TAPS_H, TAPS_W, CHANNELS, width]. */

#define CHECKED

/* A rectangle of one image's input pixels. */
typedef struct {
    fr_index image, top, bottom, left, right;
} k_area;

/* The area that starts with the window of an output pixel, without what lies in the padding. */
FR_INLINE k_area k_area_at(const k_args *a, fr_index image, fr_index row, fr_index column,
                           fr_index height, fr_index width) {
    fr_index top = row * STRIDE_H - PAD_H, left = column * STRIDE_W - PAD_W;
    fr_index first = fr_min_index(fr_max_index(left, 0), IN_W);
    return (k_area){image, fr_max_index(top, 0), fr_min_index(top + height, IN_H), first,
                    fr_max_index(fr_min_index(left + width, IN_W), first)};
}

FR_INLINE const float *k_row_of(const k_args *a, k_area area, fr_index y) {
    return (const float *)a->at[INPUT] + ((area.image * IN_H + y) * IN_W + area.left) * CHANNELS;
}

/* The largest magnitudes in one row of the area. A NaN is kept. */
FR_INLINE fr_vec k_peaks_of(const k_args *a, k_area area, fr_index y) {
    fr_vec peak = fr_splat(0);
    const float *x = k_row_of(a, area, y), *gains = a->at[GAINS];
    FR_ALONG(i, n, (area.right - area.left) * CHANNELS,
             peak = fr_max(peak, fr_abs(fr_load_some(x + i, n) * fr_load_some(gains + i, n))));
    return peak;
}

/* Nearly always, the first row settles it. */
FR_INLINE int k_reaches(const k_args *a, k_area area, float level) {
    for (fr_index y = area.top; y < area.bottom; y++)
        if (fr_any(k_peaks_of(a, area, y) >= level)) return 1;
    return level == 0;
}

/* Whether the tile whose first output pixel is at `row` and `column` must be summed plainly. */
static int k_is_uneven(const k_args *a, fr_index image, fr_index row, fr_index column) {
    k_area tile = k_area_at(a, image, row, column, (POINTS_H - 1) * STRIDE_H + PHASES_H,
                            (POINTS_W - 1) * STRIDE_W + PHASES_W);
    fr_vec peaks = fr_splat(0);
    for (fr_index y = tile.top; y < tile.bottom; y++) peaks = fr_max(peaks, k_peaks_of(a, tile, y));
    const float peak = fr_lane_max(peaks);
    if (!(peak < MAX_PEAK)) return 1;
    for (fr_index h = row; h < fr_min_index(row + TILE_H, OUT_H); h++)
        for (fr_index w = column; w < fr_min_index(column + TILE_W, OUT_W); w++)
            if (!k_reaches(a, k_area_at(a, image, h, w, TAPS_H, TAPS_W), peak / MAX_RATIO))
                return 1;
    return 0;
}

/* Computes and emits one panel of one output pixel. */
static void k_sum_plainly(const k_args *a, fr_index image, fr_index row, fr_index column,
                          fr_index panel) {
    const fr_index width = VECTORS * FR_LANES;
    k_area window = k_area_at(a, image, row, column, TAPS_H, TAPS_W);
    fr_vec sum[VECTORS] = {{0}};
    for (fr_index y = window.top; y < window.bottom && window.left < window.right; y++) {
        fr_index tap = (panel * TAPS_H + y + PAD_H - row * STRIDE_H) * TAPS_W + window.left +
                       PAD_W - column * STRIDE_W;
        const float *x = k_row_of(a, window, y);
        const float *weights = (const float *)a->at[PLAIN_WEIGHTS] + tap * CHANNELS * width;
        fr_vec part[VECTORS] = {{0}}; /* so that the rows' sums overlap in time */
        for (fr_index i = 0; i < (window.right - window.left) * CHANNELS; i++)
            FR_UNROLLED (v, VECTORS)
                part[v] =
                    fr_fma(fr_splat(x[i]), fr_load(weights + i * width + v * FR_LANES), part[v]);
        FR_UNROLLED (v, VECTORS) sum[v] += part[v];
    }
#pragma GCC unroll 1
    for (fr_index v = 0, first = panel * width; (v < VECTORS) & (first < N); v++, first += FR_LANES)
        k_emit(a, (image * OUT_H + row) * OUT_W + column, first, sum[v],
               N % FR_LANES ? (int)fr_min_index(N - first, FR_LANES) : FR_LANES);
}
