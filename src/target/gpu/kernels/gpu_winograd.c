/* The input transform or the output transform of Winograd's convolution; a batched product comes
 * between them. A thread takes one of the CHANNELS of one tile, and neighbouring threads take
 * neighbouring channels.
 *
 * Needs IMAGES, and IN, OUT, PAD, TILE, POINTS and MATRIX for _H and _W. If FORWARD, INPUT is the
 * image, the matrices are [POINTS, POINTS], and the result is [planes, tiles, CHANNELS]. Otherwise
 * it is the other way round, with matrices of [TILE, POINTS]. */

#define TILES_H fr_ceil_div(OUT_H, TILE_H)
#define TILES_W fr_ceil_div(OUT_W, TILE_W)
#define TILES (IMAGES * TILES_H * TILES_W)
#define RESULTS_H (FORWARD ? POINTS_H : TILE_H)
#define RESULTS_W (FORWARD ? POINTS_W : TILE_W)

typedef struct {
    fr_index tile, channel, image, top, left;
} k_corner;

/* The weights are compile-time constants, so the test for zero is folded away. */
FR_INLINE float k_dot(const float *weights, const float *values, int count) {
    float sum = -0.0f;
    FR_UNROLLED (i, count)
        if (weights[i] != 0) sum = fr_fma(weights[i], values[i], sum);
    return sum;
}

FR_INLINE float k_load(const k_args *a, k_corner at, int h, int w) {
    const fr_index y = at.top + h - PAD_H, x = at.left + w - PAD_W;
    const fr_index row =
        FORWARD ? (at.image * IN_H + y) * IN_W + x : (h * POINTS_W + w) * TILES + at.tile;
    return fr_fetch_or(0, a->at[INPUT], row * CHANNELS + at.channel,
                       !FORWARD || (fr_within(y, IN_H) && fr_within(x, IN_W)));
}

FR_INLINE void k_store(const k_args *a, k_corner at, int h, int w, float value) {
    if (FORWARD)
        k_emit(a, (h * POINTS_W + w) * TILES + at.tile, at.channel, value);
    else if (at.top + h < OUT_H && at.left + w < OUT_W)
        k_emit(a, (at.image * OUT_H + at.top + h) * OUT_W + at.left + w, at.channel, value);
}

FR_INLINE void k_run(const k_args *a, FR_LOCAL float *local_mem) {
    const float matrix_h[] = {MATRIX_H}, matrix_w[] = {MATRIX_W};
    k_corner at;
    at.tile = fr_group() * FR_THREADS + fr_thread();
    at.channel = fr_next_digit(&at.tile, CHANNELS);
    if (at.tile >= TILES) return;
    at.image = at.tile;
    at.left = fr_next_digit(&at.image, TILES_W) * TILE_W;
    at.top = fr_next_digit(&at.image, TILES_H) * TILE_H;

#ifdef CHECKED
    if (k_is_uneven(a, at.image, at.top, at.left)) {
        for (int h = 0; h < TILE_H; h++)
            for (int w = 0; w < TILE_W; w++)
                k_store(a, at, h, w, k_plain_sum(a, at.image, at.top + h, at.left + w, at.channel));
        return;
    }
#endif
    float halfway[RESULTS_H][POINTS_W];
    FR_UNROLLED (w, POINTS_W) {
        float column[POINTS_H];
        FR_UNROLLED (h, POINTS_H) column[h] = k_load(a, at, h, w);
        FR_UNROLLED (h, RESULTS_H) halfway[h][w] = k_dot(matrix_h + h * POINTS_H, column, POINTS_H);
    }
    FR_UNROLLED (h, RESULTS_H)
        FR_UNROLLED (w, RESULTS_W)
            k_store(a, at, h, w, k_dot(matrix_w + w * POINTS_W, halfway[h], POINTS_W));
}
