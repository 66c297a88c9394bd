/* X[M, K] times Y[K, N] by Winograd's inner product, for a CPU whose adders are idle beside its
 * multipliers. Two terms take one multiplication and two additions:
 *
 *   x0 y0 + x1 y1 = (x0 + y1) (x1 + y0) - x0 x1 - y0 y1
 *
 * The sum of the x0 x1 belongs to a row, and is found while it is packed. That of the y0 y1 belongs
 * to a column, and is in COLUMN_EXCESS. Of every three terms, the first two are paired, so they
 * take two multiply-adds and two additions, which keeps both kinds of unit busy. No row is mixed
 * with another.
 *
 * It follows balanced_rows.c, and defines what packed_product.c needs. A pass has PASS_TERMS,
 * and the working space holds the sums of tiles. */

/* A packed row has its terms, some zeros, and then these. */
#define SCALE_AT (LEFT_ROW - 2)
#define EXCESS_AT (LEFT_ROW - 1)

#define GROUP_ROWS ROWS
#define BANDS PANELS
#define ONE_PASS (TERMS <= PASS_TERMS)

/* Multiplies a copied row by `gain`, and returns the sum of x[3k] x[3k + 1] before that. Each
 * term is multiplied by the next, and the lanes that hold a pair are chosen at the end. */
FR_INLINE float k_balance_row(const k_args *a, float *x, float gain) {
    static const int32_t firsts[18] = {-1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0};
    fr_vec products[3] = {{0}}, pairs = {0};
    for (const float *end = x + PADDED_TERMS; x < end; x += 3 * FR_LANES) {
        FR_UNROLLED (i, 3) {
            const fr_vec terms = fr_load(x + i * FR_LANES);
            products[i] = fr_fma(terms, fr_load(x + i * FR_LANES + 1), products[i]);
            fr_store(x + i * FR_LANES, terms * gain);
        }
    }
    FR_UNROLLED (i, 3)
        pairs = fr_blend((fr_ivec)fr_load((const float *)firsts + i * FR_LANES % 3), products[i],
                         pairs);
    return fr_lane_sum(pairs);
}

/* All rows are copied first, since loads that span recent stores would stall. A short tile also
 * multiplies rows that do not exist. */
FR_PART void k_pack_group(const k_args *a, float *left, fr_index first) {
    for (fr_index r = 0; r < ROWS; r++)
        left[r * LEFT_ROW + SCALE_AT] =
            k_copy_row(a, left + r * LEFT_ROW, fr_min_index(first + r, M - 1));
    for (fr_index r = 0; r < ROWS; r++, left += LEFT_ROW) {
        const float gain = k_gain_of(left[SCALE_AT]);
        left[EXCESS_AT] = -k_balance_row(a, left, gain) * gain;
    }
}

typedef struct {
    const void *args;
    const float *x, *y; /* at the pass's first term */
    fr_index x_step, terms;
    int is_first;
    fr_lookahead ahead;
} k_pass;

FR_INLINE void k_load_row(fr_vec *row, const float *y) {
    FR_UNROLLED (v, VECTORS) row[v] = fr_load(y + v * FR_LANES);
}

/* Compilers would often put the new sum in the register of a factor that dies here, and then have
 * to move every sum back at the end of the loop. With `volatile`, clang loads each factor again. */
FR_INLINE fr_vec k_add_product(fr_vec sum, fr_vec x, fr_vec y) {
#if defined(FR_FMA) && defined(__clang__)
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(y));
    return sum;
#elif defined(FR_FMA)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(y));
    return sum;
#else
    return fr_fma(x, y, sum);
#endif
}

FR_INLINE void k_add_terms(fr_tile sum, int rows, k_pass *p) {
    const float *x[FR_TILE_ROWS], *y = p->y;
    fr_tile_rows(x, rows, rows, p->x, p->x_step);
    uintptr_t next = p->ahead.address;
    const fr_index step = p->ahead.step;
#pragma GCC unroll 1
    for (fr_index k = 0, terms = p->terms; k < terms; k += 3, y += 3 * WIDTH) {
        __asm__("" : "+r"(k)); /* opaque, or gcc would keep an offset for each term of each row */
        fr_vec y0[VECTORS], y1[VECTORS];
        k_load_row(y0, y);
        k_load_row(y1, y + WIDTH);
        FR_UNROLLED (r, rows) {
            const fr_vec x0 = fr_splat(x[r][k]), x1 = fr_splat(x[r][k + 1]);
            FR_UNROLLED (v, VECTORS) sum[r][v] = k_add_product(sum[r][v], x0 + y1[v], x1 + y0[v]);
        }
        k_load_row(y0, y + 2 * WIDTH);
        FR_UNROLLED (r, rows)
            FR_UNROLLED (v, VECTORS)
                sum[r][v] = k_add_product(sum[r][v], y0[v], fr_splat(x[r][k + 2]));
        FR_UNROLLED (i, PREFETCHES) __builtin_prefetch((const void *)(next + 64 * i), 0, 2);
        next += step;
    }
    p->ahead.address = next;
}

FR_INLINE void k_tile(int rows, int vectors, float *partial, k_pass *p) {
    fr_tile sum;
    fr_tile_clear(sum, rows, vectors);
    k_add_terms(sum, rows, p);
    if (!p->is_first) {
        FR_UNROLLED (r, rows)
            FR_UNROLLED (v, vectors) sum[r][v] += fr_load(partial + r * WIDTH + v * FR_LANES);
    }
    fr_tile_store(sum, rows, vectors, partial, WIDTH);
}

FR_PART void k_whole_tile(float *partial, k_pass *p) { k_tile(ROWS, VECTORS, partial, p); }

FR_PART void k_short_tile(float *partial, k_pass *p) {
    const k_args *a __attribute__((unused)) = p->args;
    FR_SHORT_TILE(k_tile, SHORT_ROWS, ROWS, VECTORS, partial, p);
}

FR_INLINE void k_finish(const k_args *a, const k_args *shared, const float *x, const float *tile,
                        fr_index first, int rows, fr_index panel) {
    const float *column_excess = (const float *)a->at[COLUMN_EXCESS] + panel * WIDTH;
#pragma GCC unroll 1
    for (int r = 0; r < rows; r++, x += LEFT_ROW, tile += WIDTH) {
        fr_vec sums[VECTORS];
        FR_UNROLLED (v, VECTORS)
            sums[v] = fr_fma(fr_load(tile + v * FR_LANES) - fr_load(column_excess + v * FR_LANES),
                             fr_splat(x[SCALE_AT]), fr_splat(x[EXCESS_AT]));
        k_unscale_columns(a, sums, panel);
        if (__builtin_expect(x[SCALE_AT] < 0, 0)) k_replace_sums(shared, x, panel, sums);
        k_emit_row(a, first + r, panel, sums);
    }
}

FR_PART void k_multiply(const k_args *shared, const float *left, fr_index first, fr_index end,
                        fr_index panel, float *work) {
    FR_LOCAL_ARGS(k_args, a, shared);
    const fr_index count = end - first;
    for (fr_index k = 0; k < TERMS; k += PASS_TERMS) {
        const int is_last = ONE_PASS || k + PASS_TERMS >= TERMS;
        k_pass p = {
            shared, NULL, PANEL(panel) + k * WIDTH, LEFT_ROW, fr_min_index(TERMS - k, PASS_TERMS),
            k == 0};
        p.ahead =
            fr_look_ahead(p.y + p.terms * WIDTH, 3 * WIDTH, fr_ceil_div(count, ROWS), PREFETCHES);
#pragma GCC unroll 1
        for (fr_index r = 0; r < count; r += ROWS) {
            const int valid = LAST_ROWS != 0 && r + ROWS > count ? (int)LAST_ROWS : ROWS;
            float *partial = work + (ONE_PASS ? 0 : r * WIDTH);
            for (int i = 0; PREFETCH_RESULT && is_last && i < valid; i++)
                FR_UNROLLED (line, (WIDTH + 15) / 16)
                    k_prepare(a, first + r + i, panel * WIDTH + 16 * line);
            p.x = left + r * LEFT_ROW + k;
            if (M >= ROWS && (LAST_ROWS == 0 || valid == ROWS))
                k_whole_tile(partial, &p);
            else
                k_short_tile(partial, &p);
            if (is_last) k_finish(a, shared, left + r * LEFT_ROW, partial, first + r, valid, panel);
        }
    }
}
