/* For winograd.c: its transforms, and how their results lie. Along an axis, a tile of TILE outputs
 * costs POINTS multiplications instead of TILE * taps. POINTS is 1, 4, 6 or 8. The interpolation
 * points are 0, infinity, and as many as are needed of ±POINT_0, ±POINT_1 and ±POINT_2.
 *
 * A tile has a row of DEPTH transformed inputs in each plane, and may write INPUT_SLACK more. */

#define WIDTH (VECTORS * FR_LANES) /* PANEL_WIDTH is the same, but may be open */
#define PANELS fr_ceil_div(N, WIDTH)
#define DEPTH (PHASES_H * PHASES_W * CHANNELS)
#define TILES_H fr_ceil_div(OUT_H, TILE_H)
#define TILES_W fr_ceil_div(OUT_W, TILE_W)
#define TILES (IMAGES * TILES_H * TILES_W)

/* Each step is an odd number of cache lines; otherwise a tile's planes could all map to one set of
 * the cache. */
#define ODD_LINES(floats) ((((floats) + 15) / 16 | 1) * 16)
#define INPUT_ROW ODD_LINES(DEPTH + INPUT_SLACK)
#define INPUT_PLANE ODD_LINES(BLOCK_TILES *INPUT_ROW)
#define PRODUCT_PLANE ODD_LINES(BLOCK_TILES *PANEL_WIDTH)

/* ---- The transforms along one axis. */

/* Unlike a loop, this leaves the compiler no choices to carry along until it unrolls. */
#define EACH_PAIR(pair, pairs, ...)                                                                \
    do {                                                                                           \
        int pair = 0;                                                                              \
        if (pair < (pairs)) __VA_ARGS__;                                                           \
        if (++pair < (pairs)) __VA_ARGS__;                                                         \
        if (++pair < (pairs)) __VA_ARGS__;                                                         \
    } while (0)

FR_INLINE fr_vec k_add_scaled(fr_vec x, float scale, fr_vec y) {
    return scale == 1 ? x + y : scale == -1 ? x - y : fr_fma(fr_splat(scale), y, x);
}

FR_INLINE float k_point(int pair) { return pair == 0 ? POINT_0 : pair == 1 ? POINT_1 : POINT_2; }
FR_INLINE float k_square(int pair) { return k_point(pair) * k_point(pair); }

/* The dot product of d[0], d[2], ... with the coefficients of the product of (x² - p²) over the
 * pairs of points ±p, leaving out the pair `skipped` (none if it is -1). */
FR_INLINE fr_vec k_polynomial(int pairs, int skipped, const fr_vec *d) {
    float p = k_square(skipped == 0), q = k_square(skipped == 0 || skipped == 1 ? 2 : 1);
    switch (pairs - (skipped >= 0)) {
    case 0: return d[0];
    case 1: return k_add_scaled(d[2], -p, d[0]);
    case 2: return k_add_scaled(k_add_scaled(d[4], p * q, d[0]), -p - q, d[2]);
    default: /* the three squares are 1, 4 and 1/4 */
        return k_add_scaled(d[6] - d[0], p + q + k_square(2), d[2] - d[4]);
    }
}

/* The input transform. Output i, stored at to[i * step], weighs d by the coefficients of the
 * polynomial whose roots are all the finite points but the i-th. */
FR_INLINE void k_forward(int points, fr_loose_vec *to, fr_index step, const fr_vec *d) {
    int pairs = (points - 1) / 2;
    to[0] = k_polynomial(pairs, -1, d);
    EACH_PAIR(pair, pairs, {
        fr_vec even = k_polynomial(pairs, pair, d + 2), odd = k_polynomial(pairs, pair, d + 1);
        to[(2 * pair + 1) * step] = k_add_scaled(even, k_point(pair), odd);
        to[(2 * pair + 2) * step] = k_add_scaled(even, -k_point(pair), odd);
    });
    if (points > 1) to[(points - 1) * step] = k_polynomial(pairs, -1, d + 1);
}

/* Output i of the output transform, which weighs each product by the i-th power of its point. */
FR_INLINE fr_vec k_backward(int points, int tile, int i, const fr_vec *m) {
    int has_unpaired_point = i == 0 || i == tile - 1; /* whether 0 or infinity takes part */
    fr_vec y = m[i == 0 ? 0 : points - 1];
    EACH_PAIR(pair, (points - 1) / 2, {
        const float square = k_square(pair);
        const float power =
            (i & 1 ? k_point(pair) : 1) * (i & 2 ? square : 1) * (i & 4 ? square * square : 1);
        fr_vec both = k_add_scaled(m[2 * pair + 1], i % 2 ? -1 : 1, m[2 * pair + 2]);
        y = pair > 0 || has_unpaired_point ? k_add_scaled(y, power, both) : both * power;
    });
    return y;
}

/* ---- One tile. */

typedef struct {
    fr_index image, top, left;
} k_corner;

FR_INLINE k_corner k_corner_of(const k_args *a, fr_index tile) {
    fr_index left = fr_next_digit(&tile, TILES_W) * TILE_W,
             top = fr_next_digit(&tile, TILES_H) * TILE_H;
    return (k_corner){tile, top, left};
}

typedef fr_vec k_halfway[POINTS_H][POINTS_W];

/* The second half of the input transform, along the rows, for `count` vectors of channels. */
FR_INLINE void k_transform_rows(k_halfway *halfway, int count, float *to, fr_index plane) {
#pragma GCC unroll 1
    for (int h = 0; h < POINTS_H; h++) {
#pragma GCC unroll 1
        for (int v = 0; v < count; v++) {
            fr_vec row[8];
            FR_UNROLLED (w, POINTS_W) row[w] = halfway[v][h][w];
            k_forward(POINTS_W, (fr_loose_vec *)(to + h * POINTS_W * plane) + v,
                      fr_plain_div(plane, FR_LANES), row);
        }
    }
}
