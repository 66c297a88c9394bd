/* For rounded_product.c: addresses the blocks of an image, as rounded_rows.c does a matrix's. A row
 * is an output pixel, whose window is read in place.
 *
 * Needs PIXEL_BLOCKS, and IN, OUT, TAPS, STRIDE and DILATION for each of _D, _H and _W. The image
 * includes its padding. */

FR_INLINE void k_find_rows(const k_args *a, fr_index *first, fr_index row, int rows, int valid) {
    fr_index image = row, w = fr_next_digit(&image, OUT_W), h = fr_next_digit(&image, OUT_H);
    fr_index d = OUT_D == 1 ? 0 : fr_next_digit(&image, OUT_D);
#pragma GCC unroll 1
    for (int r = 0; r < rows; r++) {
        first[r] = (((image * IN_D + d * STRIDE_D) * IN_H + h * STRIDE_H) * IN_W + w * STRIDE_W) *
                   PIXEL_BLOCKS;
        if (r + 1 >= valid || fr_count_on(&w, OUT_W) || fr_count_on(&h, OUT_H)) continue;
        if (!fr_count_on(&d, OUT_D)) image++;
    }
}

FR_INLINE fr_index k_block_offset(const k_args *a, fr_index block) {
    const uint32_t tap = (uint32_t)block / (uint32_t)PIXEL_BLOCKS, row = tap / (uint32_t)TAPS_W,
                   slice = TAPS_D == 1 ? 0 : row / (uint32_t)TAPS_H;
    const fr_index d = slice * DILATION_D, h = (row - slice * TAPS_H) * DILATION_H,
                   w = (tap - row * TAPS_W) * DILATION_W;
    return block + ((d * IN_H + h) * IN_W + w - tap) * PIXEL_BLOCKS;
}
