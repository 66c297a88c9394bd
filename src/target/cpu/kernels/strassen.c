/* X[M, K] times Y[K, N] by one level of Strassen's method: seven products of halves in place of
 * eight. The halves of X are its even and odd rows; of a band of columns, its two panels; and of
 * the terms, the first and the second half of each pass of PASS_TERMS.
 *
 * The sums of X are made as it is packed, and those of Y just before they are used, so the weights
 * are stored once. Two neighbouring rows are mixed, but only after each has been scaled to one
 * size, and one that is not finite counts as zeros. So no more than a rounding of a row's result
 * depends on its neighbour. Fewer than FEW_ROWS rows would not repay the sums, and are multiplied
 * plainly.
 *
 * It follows balanced_rows.c, and defines what packed_product.c needs. The working space holds a
 * PLANE for each product, and then the sum of Y that is in use. */

#define BANDS fr_ceil_div(PANELS, 2)
#define HALF_TERMS (PASS_TERMS / 2)

/* A packed row has its terms, a vector that ends with its scale, and room for as many sums. */
#define SUMS_AT (TERMS + FR_LANES)
#define SCALE_AT (SUMS_AT - 1)

#define GROUP_ROWS (2 * ROWS)

FR_DEFINE_TILE_ADD(k_tile_add, UNROLL, 1, float, fr_add_scaled)

FR_INLINE fr_vec k_load_balanced(const float *x, float scale) {
    return fr_blend(fr_splat_int(-(scale > 0)), fr_load(x) * k_gain_of(scale), fr_splat(0));
}

FR_INLINE void k_pack_pair(const k_args *a, float *even, fr_index row) {
    float *odd = even + LEFT_ROW;
    const float scales[2] = {k_copy_row(a, even, row).scale,
                             k_copy_row(a, odd, fr_min_index(row + 1, M - 1)).scale};
    for (fr_index pass = 0; pass < TERMS; pass += PASS_TERMS)
        for (fr_index k = pass; k < pass + HALF_TERMS; k += FR_LANES) {
            const fr_vec x11 = k_load_balanced(even + k, scales[0]),
                         x12 = k_load_balanced(even + k + HALF_TERMS, scales[0]),
                         x21 = k_load_balanced(odd + k, scales[1]),
                         x22 = k_load_balanced(odd + k + HALF_TERMS, scales[1]);
            fr_store(even + k, x11);
            fr_store(even + k + HALF_TERMS, M < FEW_ROWS ? x12 : x12 - x22);
            fr_store(odd + k, M < FEW_ROWS ? x21 : x21 - x11);
            fr_store(odd + k + HALF_TERMS, x22);
            if (M < FEW_ROWS) continue;
            fr_store(even + SUMS_AT + k, x11 + x22);
            fr_store(even + SUMS_AT + k + HALF_TERMS, x11 + x12);
            fr_store(odd + SUMS_AT + k, x21 + x22);
        }
    even[SCALE_AT] = scales[0];
    odd[SCALE_AT] = scales[1];
}

FR_PART void k_pack_group(const k_args *a, float *left, fr_index row) {
    for (fr_index r = 0; r < GROUP_ROWS && row + r < M; r += 2)
        k_pack_pair(a, left + r * LEFT_ROW, row + r);
}

/* ---- One product of halves. */

typedef struct {
    const float *x, *y;
    fr_index x_step, rows, terms;
    int is_first_pass;
} k_product;

FR_INLINE void k_end_tile(fr_tile sum, int rows, const k_product *p, float *to) {
    if (!p->is_first_pass) {
        FR_UNROLLED (r, rows)
            FR_UNROLLED (v, VECTORS) sum[r][v] += fr_load(to + r * WIDTH + v * FR_LANES);
    }
    fr_tile_store(sum, rows, VECTORS, to, WIDTH);
}

FR_INLINE void k_tile(int rows, const k_product *p, fr_index row, int valid, float *plane,
                      fr_lookahead *ahead) {
    fr_tile sum;
    const float *x[FR_TILE_ROWS];
    fr_tile_rows(x, rows, valid, p->x + row * p->x_step, p->x_step);
    fr_tile_clear(sum, rows, VECTORS);
    k_tile_add(sum, rows, VECTORS, x, 1, p->y, WIDTH, p->terms, ahead);
    k_end_tile(sum, rows, p, plane + row * WIDTH);
}

/* Multiplies the rows from `row` on. `all_rows` is the count over all blocks, which may be a
 * constant where a block's is not. */
FR_INLINE void k_tiles(const k_product *p, fr_index row, fr_index all_rows, float *plane,
                       fr_lookahead *ahead) {
    for (; row + ROWS <= p->rows; row += ROWS) k_tile(ROWS, p, row, ROWS, plane, ahead);
    if (all_rows % ROWS != 0 && row < p->rows)
        FR_SHORT_TILE(k_tile, (int)(all_rows % ROWS), ROWS, p, row, (int)(all_rows % ROWS), plane,
                      ahead);
}

/* The first tile of a product makes the sum of Y for the others, while its own arithmetic hides
 * the loads. */
FR_INLINE void k_summing_tile(const k_product *p, const float *second, float sign, float *to,
                              float *plane) {
    fr_tile sum;
    const float *x[FR_TILE_ROWS];
    fr_tile_rows(x, ROWS, (int)fr_min_index(p->rows, ROWS), p->x, p->x_step);
    fr_tile_clear(sum, ROWS, VECTORS);
    for (fr_index k = 0; k < p->terms; k++) {
        fr_vec row[VECTORS];
        FR_UNROLLED (v, VECTORS) {
            const fr_index at = k * WIDTH + v * FR_LANES;
            row[v] = fr_fma(fr_splat(sign), fr_load(second + at), fr_load(p->y + at));
            fr_store(to + at, row[v]);
        }
        FR_UNROLLED (r, ROWS) {
            const float factor = x[r][k];
            FR_UNROLLED (v, VECTORS) sum[r][v] = fr_add_scaled(sum[r][v], row[v], factor);
        }
    }
    k_end_tile(sum, ROWS, p, plane);
}

/* ---- The seven. */

#define Y_11 0
#define Y_12 (TERMS * WIDTH)
#define Y_21 (HALF_TERMS * WIDTH)
#define Y_22 (Y_21 + Y_12)

/* Where each finds its sum of X, and which quarters of Y it sums. */
static const struct {
    fr_index x, first, second;
    float sign;
} k_seven[7] = {{SUMS_AT, Y_11, Y_22, 1},
                {LEFT_ROW + SUMS_AT, Y_11, 0, 0},
                {0, Y_12, Y_22, -1},
                {LEFT_ROW + HALF_TERMS, Y_21, Y_11, -1},
                {SUMS_AT + HALF_TERMS, Y_22, 0, 0},
                {LEFT_ROW, Y_11, Y_12, 1},
                {HALF_TERMS, Y_21, Y_22, 1}};

/* Three products prefetch the next pass's part of the left panel, and the rest that of the
 * right. */
FR_PART void k_seven_products(const k_args *a, const float *left, fr_index pairs, const float *y,
                              float *planes) {
    float *sum = planes + 7 * PLANE;
    const fr_index tiles = fr_max_index(fr_ceil_div(pairs, ROWS) - 1, 1);
    for (fr_index k = 0; k < TERMS; k += PASS_TERMS, y += PASS_TERMS * WIDTH) {
        const float *next = y + PASS_TERMS * WIDTH + (k + PASS_TERMS < TERMS ? 0 : Y_12);
        fr_lookahead ahead = fr_look_ahead(next, 2 * WIDTH, 3 * tiles, 1);
#pragma GCC unroll 1
        for (int i = 0; i < 7; i++) {
            k_product p = {left + k_seven[i].x + k,
                           y + k_seven[i].first,
                           2 * LEFT_ROW,
                           pairs,
                           HALF_TERMS,
                           k == 0};
            if (i == 3) ahead = fr_look_ahead(next + Y_12, 2 * WIDTH, 4 * tiles, 1);
            if (k_seven[i].sign != 0) {
                k_summing_tile(&p, y + k_seven[i].second, k_seven[i].sign, sum, planes + i * PLANE);
                p.y = sum;
            }
            k_tiles(&p, k_seven[i].sign != 0 ? ROWS : 0, fr_ceil_div(M, 2), planes + i * PLANE,
                    &ahead);
        }
    }
}

FR_PART void k_plain_product(const k_args *a, const float *left, fr_index rows, const float *y,
                             float *plane) {
    for (fr_index k = 0; k < TERMS; k += PASS_TERMS, y += PASS_TERMS * WIDTH) {
        fr_lookahead ahead =
            fr_look_ahead(y + PASS_TERMS * WIDTH, WIDTH, fr_ceil_div(rows, ROWS), 1);
        k_tiles(&(k_product){left + k, y, LEFT_ROW, rows, PASS_TERMS, k == 0}, 0, M, plane, &ahead);
    }
}

/* ---- The result. */

/* Gathers one vector of the left or the right panel's result from the planes of products. */
FR_INLINE fr_vec k_combine(const k_args *a, const float *planes, fr_index row, int is_right) {
#define PRODUCT(i) fr_load(planes + row / 2 * WIDTH + (i)*PLANE)
    if (M < FEW_ROWS) return fr_load(planes + row * WIDTH);
    if (row % 2 == 0)
        return is_right ? PRODUCT(2) + PRODUCT(4)
                        : (PRODUCT(0) + PRODUCT(3)) + (PRODUCT(6) - PRODUCT(4));
    return is_right ? (PRODUCT(0) - PRODUCT(1)) + (PRODUCT(2) + PRODUCT(5))
                    : PRODUCT(1) + PRODUCT(3);
}

FR_INLINE void k_finish(const k_args *shared, const float *left, fr_index first, fr_index count,
                        fr_index panel, float *work) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index r = 0; r < count; r++) {
        const float scale = left[r * LEFT_ROW + SCALE_AT];
        fr_vec sums[VECTORS];
        FR_UNROLLED (v, VECTORS) sums[v] = k_combine(a, work + v * FR_LANES, r, panel % 2) * scale;
        k_unscale_columns(a, sums, panel);
        if (__builtin_expect(scale < 0, 0)) { /* packing has cleared the row */
            k_copy_row(shared, work + 7 * PLANE, first + r);
            k_replace_sums(shared, work + 7 * PLANE, panel, sums);
        }
        k_emit_row(a, first + r, panel, sums);
    }
}

FR_PART void k_multiply(const k_args *a, const float *left, fr_index first, fr_index end,
                        fr_index band, float *work) {
    if (M >= FEW_ROWS)
        k_seven_products(a, left, fr_ceil_div(end - first, 2), PANEL(2 * band), work);
#pragma GCC unroll 1
    for (fr_index panel = 2 * band; panel < fr_min_index(2 * band + 2, PANELS); panel++) {
        if (M < FEW_ROWS) k_plain_product(a, left, end - first, PANEL(panel), work);
        k_finish(a, left, first, end - first, panel, work);
    }
}
