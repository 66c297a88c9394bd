/* Addresses an image X as the left operand of a product. A row is an output pixel, a term is one of
 * the GROUP_INPUTS channels of one tap, and a batch is a group.
 *
 * Needs PADDED, and IN, OUT, TAPS, STRIDE, DILATION and PAD for _D, _H and _W. X_RUN divides
 * GROUP_INPUTS, so a run never crosses from one tap to the next. */

typedef struct {
    fr_index start, front, top, left;
} k_left_row;

FR_INLINE fr_index k_pixel_offset(const k_args *a, fr_index d, fr_index h, fr_index w) {
    return ((d * IN_H + h) * IN_W + w) * (GROUP_INPUTS * BATCHES);
}

FR_INLINE k_left_row k_find_left_row(const k_args *a, fr_index group, fr_index pixel) {
    k_left_row left_row;
    left_row.left = fr_next_digit(&pixel, OUT_W) * STRIDE_W - PAD_W;
    left_row.top = fr_next_digit(&pixel, OUT_H) * STRIDE_H - PAD_H;
    left_row.front = fr_next_digit(&pixel, OUT_D) * STRIDE_D - PAD_D;
    left_row.start = k_pixel_offset(a, pixel * IN_D + left_row.front, left_row.top, left_row.left) +
                     group * GROUP_INPUTS;
    return left_row;
}

FR_INLINE void k_fetch_left(const k_args *a, float *to, k_left_row left_row, fr_index k,
                            int in_bounds) {
    const fr_index member = fr_next_digit(&k, GROUP_INPUTS);
    const fr_index w = fr_next_digit(&k, TAPS_W) * DILATION_W;
    const fr_index h = fr_next_digit(&k, TAPS_H) * DILATION_H;
    const fr_index d = fr_next_digit(&k, TAPS_D) * DILATION_D;
    if (PADDED)
        in_bounds &= fr_within(left_row.left + w, IN_W) & fr_within(left_row.top + h, IN_H) &
                     fr_within(left_row.front + d, IN_D);
    fr_fetch_run(to, a->at[X], left_row.start + k_pixel_offset(a, d, h, w) + member, X_RUN,
                 in_bounds);
}

FR_INLINE void k_emit_sum(const k_args *a, fr_index group, fr_index pixel, fr_index column,
                          float sum) {
    k_emit(a, pixel, group * N + column, sum);
}
