/* For winograd.c: the input transform of a tile with a handful of channels, as in a strided first
 * layer. The phases of a row are neighbours in memory, and JOINED_ROWS of those share a vector. */

#define RUN (PHASES_W * CHANNELS)
#define SPAN_H ((POINTS_H - 1) * STRIDE_H + PHASES_H)
#define SPAN_W ((POINTS_W - 1) * STRIDE_W + PHASES_W)

FR_INLINE fr_vec k_join(const float *pixel, fr_index row_step) {
    const fr_ivec lanes = fr_lane_numbers();
    fr_vec joined = fr_load_some(pixel, RUN);
    FR_UNROLLED (i, JOINED_ROWS - 1) {
        const int first = (i + 1) * RUN;
        const fr_vec next = fr_load_some(pixel + (i + 1) * row_step, RUN);
        joined = fr_blend(lanes < first, joined, fr_permute(next, lanes - first));
    }
    return joined;
}

/* Copies a tile that reaches into the padding. */
FR_INLINE void k_copy_patch(const k_args *a, k_corner at, float *patch) {
    const fr_index left = fr_max_index(at.left, 0), right = fr_min_index(at.left + SPAN_W, IN_W);
    FR_ALONG(i, n, SPAN_H * SPAN_W * CHANNELS, fr_store_some(patch + i, fr_splat(0), n));
    for (fr_index y = fr_max_index(at.top, 0);
         y < fr_min_index(at.top + SPAN_H, IN_H) && left < right; y++) {
        const float *from =
            (const float *)a->at[INPUT] + ((at.image * IN_H + y) * IN_W + left) * CHANNELS;
        float *to = patch + ((y - at.top) * SPAN_W + left - at.left) * CHANNELS;
        FR_ALONG(i, n, (right - left) * CHANNELS,
                 fr_store_some(to + i, fr_load_some(from + i, n), n));
    }
}

FR_INLINE void k_transform_phases(const k_args *a, k_corner at, float *to) {
    float patch[SPAN_H * SPAN_W * CHANNELS];
    const float *first = patch;
    fr_index row_step = SPAN_W * CHANNELS;
    if (at.top < 0 || at.left < 0 || at.top + SPAN_H > IN_H || at.left + SPAN_W > IN_W) {
        k_copy_patch(a, at, patch);
    } else {
        row_step = IN_W * CHANNELS;
        first = (const float *)a->at[INPUT] + (at.image * IN_H + at.top) * row_step +
                at.left * CHANNELS;
    }
#pragma GCC unroll 1
    for (int phase = 0; phase < PHASES_H; phase += JOINED_ROWS) {
        fr_vec halfway[POINTS_H][POINTS_W], column[8];
#pragma GCC unroll 1
        for (int w = 0; w < POINTS_W; w++) {
            const float *top = first + phase * row_step + w * STRIDE_W * CHANNELS;
            FR_UNROLLED (h, POINTS_H) column[h] = k_join(top + h * STRIDE_H * row_step, row_step);
            k_forward(POINTS_H, (fr_loose_vec *)&halfway[0][w], POINTS_W, column);
        }
        k_transform_rows(&halfway, 1, to + phase * RUN, INPUT_PLANE);
    }
}
