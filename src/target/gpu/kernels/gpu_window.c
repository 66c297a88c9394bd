/* Pooling of INPUT, and convolution that is depthwise or in narrow groups. A thread computes one
 * channel of PIXELS neighbours in a row of the result, which share most of their loads.
 * Neighbouring threads take neighbouring channels.
 *
 * Needs IMAGES, CHANNELS, and IN, OUT, TAPS, STRIDE, DILATION and PAD for _D, _H and _W; FILL, the
 * value of the padding; and STEP(total, x, weight), which accumulates one tap. A group has
 * GROUP_INPUTS input channels and GROUP_OUTPUTS output channels. A convolution has the operand
 * WEIGHTS, of [taps..., GROUP_INPUTS, CHANNELS]. Pooling has none, and its STEP ignores `weight`.
 * TAPS_AT_ONCE divides TAPS_W. */

#define SPAN ((PIXELS - 1) * STRIDE_W + (TAPS_AT_ONCE - 1) * DILATION_W + 1)
#define IN_CHANNELS (fr_plain_div(CHANNELS, GROUP_OUTPUTS) * GROUP_INPUTS)

/* Accumulates TAPS_AT_ONCE taps of one row. `row_start` is the index of the channel in that row's
 * first pixel, and `width` is 0 if the row is padding. */
FR_INLINE void k_add_taps(const k_args *a, float *total, fr_index row_start, fr_index width,
                          fr_index left, fr_index weights) {
    float x[SPAN];
    FR_UNROLLED (i, SPAN)
        x[i] = fr_fetch_or(FILL, a->at[INPUT], row_start + (left + i) * IN_CHANNELS,
                           fr_within(left + i, width));
    FR_UNROLLED (w, TAPS_AT_ONCE) {
#ifdef WEIGHTS
        const float weight =
            fr_fetch_or(0, a->at[WEIGHTS], weights + w * GROUP_INPUTS * CHANNELS, 1);
#endif
        FR_UNROLLED (p, PIXELS) total[p] = STEP(total[p], x[p * STRIDE_W + w * DILATION_W], weight);
    }
}

FR_INLINE void k_run(const k_args *a, FR_LOCAL float *local_mem) {
    fr_index image = fr_group() * FR_THREADS + fr_thread();
    const fr_index channel = fr_next_digit(&image, CHANNELS);
    const fr_index x = fr_next_digit(&image, fr_ceil_div(OUT_W, PIXELS)) * PIXELS;
    const fr_index y = fr_next_digit(&image, OUT_H), z = fr_next_digit(&image, OUT_D);
    if (image >= IMAGES) return;

    float total[PIXELS];
    FR_UNROLLED (p, PIXELS) total[p] = FILL;
    FR_STRIDED (i, 0, TAPS_D * TAPS_H * (TAPS_W / TAPS_AT_ONCE) * GROUP_INPUTS, 1) {
        fr_index d = i;
        const fr_index member = fr_next_digit(&d, GROUP_INPUTS);
        const fr_index w = fr_next_digit(&d, TAPS_W / TAPS_AT_ONCE) * TAPS_AT_ONCE;
        const fr_index h = fr_next_digit(&d, TAPS_H);
        const fr_index plane = z * STRIDE_D - PAD_D + d * DILATION_D;
        const fr_index row = y * STRIDE_H - PAD_H + h * DILATION_H;
        k_add_taps(a, total,
                   ((image * IN_D + plane) * IN_H + row) * IN_W * IN_CHANNELS +
                       fr_plain_div(channel, GROUP_OUTPUTS) * GROUP_INPUTS + member,
                   fr_within(plane, IN_D) && fr_within(row, IN_H) ? IN_W : 0,
                   x * STRIDE_W - PAD_W + w * DILATION_W,
                   (((d * TAPS_H + h) * TAPS_W + w) * GROUP_INPUTS + member) * CHANNELS + channel);
    }
    const fr_index pixel = ((image * OUT_D + z) * OUT_H + y) * OUT_W + x;
    FR_UNROLLED (p, PIXELS)
        if (x + p < OUT_W) k_emit(a, pixel + p, channel, total[p]);
}
