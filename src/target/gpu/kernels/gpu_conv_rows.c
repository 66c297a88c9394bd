/* A convolution's windows as the left operand of a product: a row is a pixel of the result, a term
 * is one of the MEMBERS channels of one tap, and a batch is a group.
 *
 * Needs IN, OUT, TAPS, STRIDE, DILATION and PAD for _D, _H and _W, and PADDED. X_RUN divides
 * MEMBERS, so a run never leaves its tap. */

typedef struct {
    fr_index start, front, top, left;
} k_line;

FR_INLINE fr_index k_distance(const k_args *a, fr_index d, fr_index h, fr_index w) {
    return ((d * IN_H + h) * IN_W + w) * (MEMBERS * BATCHES);
}

FR_INLINE k_line k_line_of(const k_args *a, fr_index group, fr_index pixel) {
    k_line line;
    line.left = fr_next_digit(&pixel, OUT_W) * STRIDE_W - PAD_W;
    line.top = fr_next_digit(&pixel, OUT_H) * STRIDE_H - PAD_H;
    line.front = fr_next_digit(&pixel, OUT_D) * STRIDE_D - PAD_D;
    line.start = k_distance(a, pixel * IN_D + line.front, line.top, line.left) + group * MEMBERS;
    return line;
}

FR_INLINE void k_fetch_left(const k_args *a, float *to, k_line line, fr_index k, int present) {
    const fr_index member = fr_next_digit(&k, MEMBERS);
    const fr_index w = fr_next_digit(&k, TAPS_W) * DILATION_W;
    const fr_index h = fr_next_digit(&k, TAPS_H) * DILATION_H;
    const fr_index d = fr_next_digit(&k, TAPS_D) * DILATION_D;
    if (PADDED)
        present &= fr_within(line.left + w, IN_W) & fr_within(line.top + h, IN_H) &
                   fr_within(line.front + d, IN_D);
    fr_fetch_run(to, a->at[0], line.start + k_distance(a, d, h, w) + member, X_RUN, present);
}

FR_INLINE void k_deliver(const k_args *a, fr_index group, fr_index pixel, fr_index column,
                         float sum) {
    k_emit(a, pixel, group * N + column, sum);
}
