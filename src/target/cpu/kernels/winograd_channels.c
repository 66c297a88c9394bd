/* For winograd.c: the input transform of a tile, with channels across the lanes and one phase at a
 * time. LAST_LANES of the channels are left after the whole vectors. */

static const float k_zeros[MAX_CHANNELS];

/* The vectors of channels that are transformed together. With one, wide pixels would all be read
 * into the same set of the cache. */
#define CHUNK 4

FR_INLINE void k_transform_channels(const float *pixels[POINTS_W][POINTS_H], float *to,
                                    fr_index plane, fr_index channel, int count, int n) {
    k_halfway halfway[CHUNK];
#pragma GCC unroll 1
    for (int w = 0; w < POINTS_W; w++) {
#pragma GCC unroll 1
        for (int v = 0; v < count; v++) {
            fr_vec column[8];
            FR_UNROLLED (h, POINTS_H)
                column[h] = fr_load_some(pixels[w][h] + channel + v * FR_LANES, n);
            k_forward(POINTS_H, (fr_loose_vec *)&halfway[v][0][w], POINTS_W, column);
        }
    }
    k_transform_rows(halfway, count, to + channel, plane);
}

/* `plane` is the step from one plane to the next, and `whole` the channels in whole vectors. */
FR_INLINE void k_transform_pixels(const float *pixels[POINTS_W][POINTS_H], float *to,
                                  fr_index plane, fr_index whole) {
    for (fr_index c = 0; c < whole; c += CHUNK * FR_LANES)
        k_transform_channels(pixels, to, plane, c, (int)fr_min_index((whole - c) / FR_LANES, CHUNK),
                             FR_LANES);
    if (LAST_LANES) k_transform_channels(pixels, to, plane, whole, 1, LAST_LANES);
}

/* `at` is the tile's first input pixel in this phase. The unused lanes of the last vector of
 * channels are written into the next phase's place, which is filled afterwards. */
FR_INLINE void k_transform_phase(const k_args *a, k_corner at, float *to) {
    const float *pixels[POINTS_W][POINTS_H];
    for (int h = 0; h < POINTS_H; h++) {
        fr_index y = at.top + h * STRIDE_H;
        fr_index start = ((at.image * IN_H + y) * IN_W + at.left) * CHANNELS;
        uint64_t width = (uint64_t)y < (uint64_t)IN_H ? IN_W : 0;
        FR_UNROLLED (w, POINTS_W)
            pixels[w][h] = (uint64_t)(at.left + w * STRIDE_W) < width
                               ? (const float *)a->at[INPUT] + (start + w * STRIDE_W * CHANNELS)
                               : k_zeros;
    }
    k_transform_pixels(pixels, to, INPUT_PLANE, CHANNELS - LAST_LANES);
}

FR_INLINE void k_transform_phases(const k_args *a, k_corner at, float *to) {
#pragma GCC unroll 1
    for (int phase = 0; phase < PHASES_H * PHASES_W; phase++)
        k_transform_phase(
            a, (k_corner){at.image, at.top + phase / PHASES_W, at.left + phase % PHASES_W},
            to + phase * CHANNELS);
}
