/* For product.c: addresses an image X as the left operand of a product. A row is an output pixel,
 * whose window is read in place, and a batch is a group.
 *
 * Needs CHANNELS, PADDED, and IN, OUT, TAPS, STRIDE, DILATION and PAD for each of _D, _H and _W. A
 * segment is the DEPTH channels of one tap. Where a row of taps is contiguous and has no padding,
 * the strategy may make the whole row one segment; TAPS_W is then 1. */

#define SEGMENTS (TAPS_D * TAPS_H * TAPS_W)
#define K (SEGMENTS * DEPTH)
#define X_DEPTH_STEP 1
#define Y_BATCH_START(group) ((group)*fr_round_up(N, VECTORS * FR_LANES) * K)
#define RESULT_ROW(group, row) (row)
#define RESULT_COLUMN(group, column) ((group)*N + (column))

static const float k_zeros[PADDED ? MAX_DEPTH : 1];

/* Where the window of each row of a tile starts, which may be in the padding. Most tiles are
 * `interior`: neighbours in one row, with no padding. Those need no d, h and w. */
typedef struct {
    int interior;
    fr_index start[FR_TILE_ROWS], d[FR_TILE_ROWS], h[FR_TILE_ROWS], w[FR_TILE_ROWS];
} k_rows;

/* Whether windows that span so many pixels from `first` lie within the input, along one axis. */
#define IS_WITHIN(axis, first, span)                                                               \
    ((first) >= 0 && (first) + (span) + (TAPS_##axis - 1) * DILATION_##axis < IN_##axis)

FR_INLINE void k_find_rows(const k_args *a, k_rows *found, fr_index group, fr_index row, int rows,
                           int valid) {
    fr_index w = fr_next_digit(&row, OUT_W), h = fr_next_digit(&row, OUT_H);
    fr_index d = OUT_D == 1 ? 0 : fr_next_digit(&row, OUT_D), image = row;
    const fr_index top = h * STRIDE_H - PAD_H, left = w * STRIDE_W - PAD_W;
    found->interior =
        !HAS_DEPTH && valid == rows && w + rows <= OUT_W &&
        (!PADDED || (IS_WITHIN(H, top, 0) && IS_WITHIN(W, left, (rows - 1) * STRIDE_W)));
    if (found->interior) {
        const fr_index start = ((image * IN_H + top) * IN_W + left) * CHANNELS + group * DEPTH;
        FR_UNROLLED (r, rows) found->start[r] = start + r * STRIDE_W * CHANNELS;
        return;
    }
#pragma GCC unroll 1
    for (int r = 0; r < rows; r++) {
        found->d[r] = d * STRIDE_D - PAD_D;
        found->h[r] = h * STRIDE_H - PAD_H;
        found->w[r] = w * STRIDE_W - PAD_W;
        fr_index pixel = ((image * IN_D + found->d[r]) * IN_H + found->h[r]) * IN_W + found->w[r];
        found->start[r] = pixel * CHANNELS + group * DEPTH;
        if (r + 1 >= valid || fr_count_on(&w, OUT_W) || fr_count_on(&h, OUT_H)) continue;
        if (!fr_count_on(&d, OUT_D)) image++;
    }
}

/* How many segments, from each row's first tap on, are one run in memory. */
FR_INLINE fr_index k_joined_segments(const k_args *a, const k_rows *found) {
    return DILATION_W == 1 && CHANNELS == DEPTH && (!PADDED || found->interior) ? TAPS_W : 1;
}

/* Points x[r] at the segment's terms for each row of the tile, or at zeros if they are padding.
 * Returns whether any are not. */
FR_INLINE int k_segment_rows(const k_args *a, const float **x, const k_rows *found,
                             fr_index segment, int rows, int valid) {
    fr_index w = (uint32_t)segment % TAPS_W * DILATION_W;
    fr_index h = (uint32_t)segment / TAPS_W % TAPS_H * DILATION_H;
    fr_index d = TAPS_D == 1 ? 0 : (uint32_t)segment / (TAPS_W * TAPS_H) * DILATION_D;
    const float *tap = (const float *)a->at[X] + ((d * IN_H + h) * IN_W + w) * CHANNELS;
    if (!PADDED || found->interior) {
        FR_UNROLLED (r, rows) x[r] = tap + found->start[r];
        return 1;
    }
    int any = 0;
    FR_UNROLLED (r, rows) {
        int inside = ((uint64_t)(found->w[r] + w) < (uint64_t)IN_W) &
                     ((uint64_t)(found->h[r] + h) < (uint64_t)IN_H);
        if (HAS_DEPTH) inside &= (uint64_t)(found->d[r] + d) < (uint64_t)IN_D;
        x[r] = inside ? tap + found->start[r] : k_zeros;
        any |= inside;
    }
    return any;
}
