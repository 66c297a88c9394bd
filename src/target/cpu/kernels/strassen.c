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
 * PLANE for each product, and then the difference of Y that is in use. */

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
    const float scales[2] = {k_copy_row(a, even, row),
                             k_copy_row(a, odd, fr_min_index(row + 1, M - 1))};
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
    const float *x, *y; /* at the tile's first term */
    fr_index x_step, terms;
    int is_first_pass;
    fr_lookahead ahead;
} k_product;

FR_INLINE void k_end_tile(fr_tile sum, int rows, const k_product *p, float *to) {
    if (!p->is_first_pass) {
        FR_UNROLLED (r, rows)
            FR_UNROLLED (v, VECTORS) sum[r][v] += fr_load(to + r * WIDTH + v * FR_LANES);
    }
    fr_tile_store(sum, rows, VECTORS, to, WIDTH);
}

FR_INLINE void k_tile(int rows, int valid, k_product *p, float *to) {
    fr_tile sum;
    const float *x[FR_TILE_ROWS];
    fr_lookahead ahead = p->ahead;
    fr_tile_rows(x, rows, valid, p->x, p->x_step);
    fr_tile_clear(sum, rows, VECTORS);
    k_tile_add(sum, rows, VECTORS, x, 1, p->y, WIDTH, p->terms, &ahead);
    p->ahead = ahead;
    k_end_tile(sum, rows, p, to);
}

FR_PART void k_whole_tile(k_product *p, float *to) { k_tile(ROWS, ROWS, p, to); }

FR_PART void k_short_tile(k_product *p, int valid, float *to) {
    FR_SHORT_TILE(k_tile, valid, ROWS, valid, p, to);
}

/* The first tile of a product makes the difference of Y for the others, while its own arithmetic
 * hides the loads. */
FR_PART void k_subtracting_tile(const k_product *p, int valid, const float *second,
                                float *difference, float *to) {
    fr_tile sum;
    const float *x[FR_TILE_ROWS], *first = p->y;
    fr_tile_rows(x, ROWS, valid, p->x, p->x_step);
    fr_tile_clear(sum, ROWS, VECTORS);
    for (fr_index k = 0, terms = p->terms; k < terms; k++) {
        fr_vec row[VECTORS];
        FR_UNROLLED (v, VECTORS) {
            const fr_index at = k * WIDTH + v * FR_LANES;
            row[v] = fr_load(first + at) - fr_load(second + at);
            fr_store(difference + at, row[v]);
        }
        FR_UNROLLED (r, ROWS) {
            const float factor = x[r][k];
            FR_UNROLLED (v, VECTORS) sum[r][v] = fr_add_scaled(sum[r][v], row[v], factor);
        }
    }
    k_end_tile(sum, ROWS, p, to);
}

/* Multiplies the rows from `row` to `end` of those that start at `x`. */
FR_INLINE void k_tiles(const k_args *a, k_product *p, const float *x, fr_index row, fr_index end,
                       float *plane) {
#pragma GCC unroll 1
    for (; row < end; row += ROWS) {
        p->x = x + row * p->x_step;
        if (row + ROWS <= end)
            k_whole_tile(p, plane + row * WIDTH);
        else
            k_short_tile(p, (int)(end - row), plane + row * WIDTH);
    }
}

/* ---- The seven. */

enum { k_Y11, k_Y12, k_Y21, k_Y22, k_NONE };

/* The row of a pair, and the quarter of that row, in which each finds its sum of X; and the
 * quarters of Y whose difference it takes. These are Strassen's products for a Y whose right panel
 * is negated, since all of its sums are then differences. */
static const struct {
    char is_odd, is_sum, is_late, first, second;
} k_seven[7] = {{0, 1, 0, k_Y11, k_Y22}, {1, 1, 0, k_Y11, k_NONE}, {0, 0, 0, k_Y22, k_Y12},
                {1, 0, 1, k_Y21, k_Y11}, {0, 1, 1, k_Y22, k_NONE}, {1, 0, 0, k_Y11, k_Y12},
                {0, 0, 1, k_Y21, k_Y22}};

FR_INLINE const float *k_quarter(const k_args *a, const float *y, int quarter) {
    return y + (quarter % 2 * TERMS + quarter / 2 * HALF_TERMS) * WIDTH;
}

/* Three products prefetch the next pass's part of the left panel, and the rest that of the
 * right. */
FR_PART void k_seven_products(const k_args *a, const float *left, fr_index pairs, const float *y,
                              float *planes) {
    float *difference = planes + 7 * PLANE;
    const fr_index tiles = fr_max_index(fr_ceil_div(pairs, ROWS) - 1, 1), panel = TERMS * WIDTH;
    for (fr_index k = 0; k < TERMS; k += PASS_TERMS, y += PASS_TERMS * WIDTH) {
        const float *next = y + PASS_TERMS * WIDTH + (k + PASS_TERMS < TERMS ? 0 : panel);
        k_product p = {NULL, NULL, 2 * LEFT_ROW, HALF_TERMS, k == 0};
        p.ahead = fr_look_ahead(next, 2 * WIDTH, 3 * tiles, 1);
#pragma GCC unroll 1
        for (int i = 0; i < 7; i++) {
            const float *x = left + k + k_seven[i].is_odd * LEFT_ROW + k_seven[i].is_sum * SUMS_AT +
                             k_seven[i].is_late * HALF_TERMS;
            const int subtracts = k_seven[i].second != k_NONE;
            if (i == 3) p.ahead = fr_look_ahead(next + panel, 2 * WIDTH, 4 * tiles, 1);
            p.x = x, p.y = k_quarter(a, y, k_seven[i].first);
            if (subtracts) {
                k_subtracting_tile(&p, (int)fr_min_index(pairs, ROWS),
                                   k_quarter(a, y, k_seven[i].second), difference,
                                   planes + i * PLANE);
                p.y = difference;
            }
            k_tiles(a, &p, x, subtracts * ROWS, pairs, planes + i * PLANE);
        }
    }
}

FR_PART void k_plain_product(const k_args *a, const float *left, fr_index rows, const float *y,
                             float *plane) {
    for (fr_index k = 0; k < TERMS; k += PASS_TERMS, y += PASS_TERMS * WIDTH) {
        k_product p = {NULL, y, LEFT_ROW, PASS_TERMS, k == 0};
        p.ahead = fr_look_ahead(y + PASS_TERMS * WIDTH, WIDTH, fr_ceil_div(rows, ROWS), 1);
        k_tiles(a, &p, left + k, 0, rows, plane);
    }
}

/* ---- The result. */

/* Turns the planes of the products into those of the result: the left panel's even and odd rows,
 * and then the right panel's. */
FR_PART void k_combine(const k_args *a, float *planes, fr_index pairs) {
    for (fr_index at = 0, plane = PLANE; at < pairs * WIDTH; at += FR_LANES) {
        fr_vec m[7];
        FR_UNROLLED (i, 7) m[i] = fr_load(planes + i * plane + at);
        fr_store(planes + at, (m[0] + m[3]) + (m[4] + m[6]));
        fr_store(planes + plane + at, m[1] + m[3]);
        fr_store(planes + 2 * plane + at, m[4] - m[2]);
        fr_store(planes + 3 * plane + at, (m[1] - m[0]) - (m[2] + m[5]));
    }
}

/* Emits a panel, whose odd rows lie a plane after its `even` ones, and prefetches for the next
 * band. */
FR_PART void k_finish(const k_args *shared, const float *left, fr_index first, fr_index count,
                      fr_index panel, const float *even, float *room) {
    FR_LOCAL_ARGS(k_args, a, shared);
#pragma GCC unroll 1
    for (fr_index r = 0; r < count; r++) {
        const float scale = left[r * LEFT_ROW + SCALE_AT],
                    *row = even + (M < FEW_ROWS ? r * WIDTH : (r >> 1) * WIDTH + (r & 1) * PLANE);
        fr_vec sums[VECTORS];
        FR_UNROLLED (line, (WIDTH + 15) / 16)
            k_prepare(a, first + r, (panel + 2) * WIDTH + 16 * line);
        FR_UNROLLED (v, VECTORS) sums[v] = fr_load(row + v * FR_LANES) * scale;
        k_unscale_columns(a, sums, panel);
        if (__builtin_expect(scale < 0, 0)) { /* packing has cleared the row */
            k_copy_row(shared, room, first + r);
            k_replace_sums(shared, room, panel, sums);
        }
        k_emit_row(a, first + r, panel, sums);
    }
}

FR_PART void k_multiply(const k_args *a, const float *left, fr_index first, fr_index end,
                        fr_index band, float *work) {
    if (M >= FEW_ROWS) {
        k_seven_products(a, left, fr_ceil_div(end - first, 2), PANEL(2 * band), work);
        k_combine(a, work, fr_ceil_div(end - first, 2));
    }
#pragma GCC unroll 1
    for (fr_index panel = 2 * band; panel < fr_min_index(2 * band + 2, PANELS); panel++) {
        float *sums = work + panel % 2 * 2 * PLANE;
        if (M < FEW_ROWS) k_plain_product(a, left, end - first, PANEL(panel), sums);
        k_finish(a, left, first, end - first, panel, sums, work + 7 * PLANE);
    }
}
