/* For the output transform in gpu_winograd.c, which follows it: the check of a raw input that
 * target/common/winograd.h describes, and the plain sum for a tile that fails it.
 *
 * IMAGE is the convolution's input, with DEPTH channels, and MAGNITUDES has each pixel's magnitude.
 * PLAIN_WEIGHTS is [TAPS_H, TAPS_W, DEPTH, CHANNELS]. Each function takes an output pixel. */

#define CHECKED

/* The largest magnitude in an area that starts with the pixel's window; infinity for a NaN. */
FR_INLINE float k_peak(const k_args *a, fr_index image, fr_index row, fr_index column, int height,
                       int width) {
    float peak = 0;
    for (fr_index y = row - PAD_H; y < row - PAD_H + height; y++) {
        for (fr_index x = column - PAD_W; x < column - PAD_W + width; x++) {
            const float magnitude = fr_fetch_or(0, a->at[MAGNITUDES], (image * IN_H + y) * IN_W + x,
                                                fr_within(y, IN_H) && fr_within(x, IN_W));
            peak = magnitude == magnitude ? fmax(peak, magnitude) : __builtin_inff();
        }
    }
    return peak;
}

/* Whether the tile that starts at the pixel must be summed plainly. */
FR_INLINE int k_is_uneven(const k_args *a, fr_index image, fr_index row, fr_index column) {
    const float peak = k_peak(a, image, row, column, POINTS_H, POINTS_W);
    if (peak >= MAX_PEAK) return 1;
    for (fr_index h = row; h < fr_min_index(row + TILE_H, OUT_H); h++) {
        for (fr_index w = column; w < fr_min_index(column + TILE_W, OUT_W); w++) {
            /* Nearly always, the window's first pixel settles it. */
            if (k_peak(a, image, h, w, 1, 1) * MAX_RATIO >= peak) continue;
            if (k_peak(a, image, h, w, TAPS_H, TAPS_W) * MAX_RATIO < peak) return 1;
        }
    }
    return 0;
}

FR_INLINE float k_plain_sum(const k_args *a, fr_index image, fr_index row, fr_index column,
                            fr_index channel) {
    float sum = 0;
    for (fr_index tap = 0; tap < TAPS_H * TAPS_W; tap++) {
        const fr_index y = row + tap / TAPS_W - PAD_H, x = column + tap % TAPS_W - PAD_W;
        if (!fr_within(y, IN_H) || !fr_within(x, IN_W)) continue;
        const FR_GLOBAL float *pixel =
            (const FR_GLOBAL float *)a->at[IMAGE] + ((image * IN_H + y) * IN_W + x) * DEPTH;
        const FR_GLOBAL float *weights =
            (const FR_GLOBAL float *)a->at[PLAIN_WEIGHTS] + tap * DEPTH * CHANNELS + channel;
        for (fr_index i = 0; i < DEPTH; i++)
            sum = fr_fma(fr_fetch(pixel + i), fr_fetch(weights + i * CHANNELS), sum);
    }
    return sum;
}
