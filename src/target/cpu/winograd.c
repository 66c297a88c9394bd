/* Winograd's convolution. A row of the table is a number of points along each axis that has more
 * than one tap: for 3 taps, 4, 6 and 8 points are F(2,3), F(4,3) and F(6,3). */
#include <math.h>

#include "base/integer.h"
#include "ops/view.h"
#include "target/cpu/strategies.h"

enum { MOST_PAIRS = 3 };

/* Besides 0 and infinity, the points come in pairs of opposite sign. For six points, these give
 * half the rounding error of the usual 1 and 2. All their products are exact in float32. */
static double positive_point(int points, int pair) {
    static const double pairs[][MOST_PAIRS] = {{1}, {0.6875, 1.5}, {1, 2, 0.5}};
    return pairs[points / 2 - 2][pair];
}

/* In the order of kernels/winograd.c. The last is infinity. */
static double finite_point(int points, int i) {
    return i == 0 ? 0 : positive_point(points, (i - 1) / 2) * (i % 2 ? 1 : -1);
}

/* More points lose more to rounding, and each later layer magnifies the loss. Beside the direct
 * sum, 8 by 8 points lose ten times as much, and 6 by 6 or a single 8 about twice. */
static bool is_accurate_enough(const fr_target *t, int planes) {
    enum { LAYERS_FOR_TENFOLD = 24, LAYERS_FOR_TWOFOLD = 56 };
    if (planes == 8 * 8) return t->layers_after <= LAYERS_FOR_TENFOLD;
    return (planes != 6 * 6 && planes != 8) || t->layers_after <= LAYERS_FOR_TWOFOLD;
}

typedef struct plan {
    int taps[2], points[2], tile[2]; /* along the height and the width */
    int planes;
    int64_t channels, outputs, tiles, block;
    fr_tiling tiling;
} plan;

/* A block's transformed inputs and products should share the cache with the weights passing
 * through. Weights that do not stay there are read again for each block, which takes longer blocks
 * to hide. */
static int64_t block_tiles(const fr_target *t, const plan *p) {
    enum { FEWEST = 12, ENOUGH_TO_HIDE_WEIGHTS = 60 };
    int64_t tile_bytes = p->planes * (p->channels + p->tiling.width) * (int64_t)sizeof(float);
    int64_t weight_bytes = p->planes * p->channels * p->outputs * (int64_t)sizeof(float);
    int64_t tiles = fr_max_int(t->cache_bytes / 3 / tile_bytes, FEWEST);
    if (weight_bytes > t->cache_bytes * 4L) tiles = ENOUGH_TO_HIDE_WEIGHTS;
    return fr_round_up_int(fr_min_int(tiles, ENOUGH_TO_HIDE_WEIGHTS), p->tiling.rows);
}

static bool make_plan(const fr_target *t, const fr_node *n, int points, plan *p) {
    const fr_conv_attrs *attrs = n->attrs;
    fr_val w = n->in[1], y = n->out[0];
    fr_ints taps = fr_conv_taps(n);
    if (!t->winograd || fr_dtype_of(y) != FR_F32 || taps.count > 2 || attrs->groups != 1 ||
        !w->constant || fr_static_elements(&w->type.shape) == 0)
        return false;
    *p = (plan){
        {1, 1}, {1, 1}, {1, 1}, 1, fr_dim_value(fr_extent(w, -2)), fr_dim_value(fr_extent(w, -1))};
    fr_dim tiles = fr_extent(y, 0);
    for (int i = 0, axis = 2 - taps.count; i < taps.count; i++, axis++) {
        if (taps.at[i] >= points || attrs->window.strides.at[i] != 1 ||
            attrs->window.dilations.at[i] != 1)
            return false;
        p->taps[axis] = (int)taps.at[i];
        p->points[axis] = taps.at[i] > 1 ? points : 1;
        p->tile[axis] = p->points[axis] - p->taps[axis] + 1;
        p->planes *= p->points[axis];
        tiles = fr_dim_mul(tiles, fr_dim_ceil_divi(fr_extent(y, 1 + i), p->tile[axis]));
    }
    p->tiles = fr_max_int(fr_dim_guess(tiles), 1);
    fr_tiling tiling = fr_choose_tiling(t, fr_guess_rows(tiles), p->outputs, false);
    p->tiling = tiling;
    p->block = block_tiles(t, p);
    if (fr_dim_is_const(tiles))
        p->block = fr_min_int(p->block, fr_round_up_int(p->tiles, p->tiling.rows));
    return p->planes > 1 && is_accurate_enough(t, p->planes);
}

static double cost(const fr_target *t, const fr_node *n, int points) {
    plan p;
    if (!make_plan(t, n, points, &p)) return FR_DOES_NOT_APPLY;
    enum { TERMS_TO_STORE_A_TILE = 3 };
    int64_t padded = fr_round_up_int(p.outputs, p.tiling.width);
    double products = fr_tile_cycles(t, p.tiling, p.tiles, padded) * p.planes *
                      (double)(p.channels + TERMS_TO_STORE_A_TILE);
    double vectors = ceil((double)p.channels / t->lanes) + ceil((double)p.outputs / t->lanes);
    double transforms = (double)p.tiles * p.planes * vectors * (1.5 + points / 4.0);
    double bytes = (double)(p.planes * p.channels * padded) * sizeof(float);
    return fr_overlapped_cycles(t, products, bytes) + transforms;
}

/* What tap `tap` gives to the product at point `i`: the point's power, over Lagrange's divisor. */
static double tap_weight(int points, int taps, int i, int tap) {
    if (i == points - 1) return tap == taps - 1;
    double weight = pow(finite_point(points, i), tap);
    for (int j = 0; j < points - 1; j++)
        if (j != i) weight /= finite_point(points, i) - finite_point(points, j);
    return weight;
}

/* [taps..., channels, outputs] as [panels, planes, channels, width]. */
static fr_val transform_weights(fr_builder *b, fr_val w, const plan *p) {
    int taps = p->taps[0] * p->taps[1];
    float *matrix = FR_NEW(b->arena, float, p->planes *taps);
    for (int plane = 0; plane < p->planes; plane++)
        for (int tap = 0; tap < taps; tap++)
            matrix[plane * taps + tap] =
                (float)(tap_weight(p->points[0], p->taps[0], plane / p->points[1],
                                   tap / p->taps[1]) *
                        tap_weight(p->points[1], p->taps[1], plane % p->points[1],
                                   tap % p->taps[1]));
    fr_val g =
        fr_literal(b, (fr_type){FR_F32, FR_SHAPE(fr_int(b, p->planes), fr_int(b, taps))}, matrix);
    w = fr_pack_panels(b, fr_merge_axes(b, w, 0, fr_rank(w) - 1), p->tiling.width);
    w = fr_reshape(
        b, w, FR_SHAPE(fr_extent(w, 0), fr_int(b, taps), fr_int(b, p->channels * p->tiling.width)));
    b->packing = true;
    w = fr_matmul(b, g, w);
    b->packing = false;
    return w;
}

/* Of the products alone. The transforms are overhead. */
static fr_dim arithmetic(const plan *p, fr_val y) {
    fr_dim tiles = fr_dim_mul(fr_extent(y, 0), fr_dim_ceil_divi(fr_extent(y, -2), p->tile[1]));
    if (fr_rank(y) == 4) tiles = fr_dim_mul(tiles, fr_dim_ceil_divi(fr_extent(y, 1), p->tile[0]));
    return fr_dim_muli(tiles, 2 * p->channels * p->outputs * p->planes);
}

static void lower(const fr_target *t, fr_builder *b, const fr_node *n, fr_val *out, int points) {
    enum { SLACK = 32 }; /* the most that the kernel adds to a step, to spread it over the cache */
    plan p;
    if (!make_plan(t, n, points, &p)) return;
    fr_val y = n->out[0];
    const char *name = fr_format(b->arena, "winograd_%dx%d", p.tile[0], p.tile[1]);
    fr_kernel k = fr_kernel_begin(b, name, fr_src_winograd_c);
    fr_kernel_operand(&k, n->in[0]);
    fr_kernel_operand(&k, transform_weights(b, n->in[1], &p));
    fr_window_parameters(&k, "HW", n->in[0], y, fr_conv_taps(n),
                         &((const fr_conv_attrs *)n->attrs)->window);
    fr_kernel_size(&k, "IMAGES", fr_extent(y, 0));
    fr_kernel_int(&k, "CHANNELS", p.channels);
    fr_kernel_int(&k, "N", p.outputs);
    fr_kernel_int(&k, "TILE_H", p.tile[0]);
    fr_kernel_int(&k, "TILE_W", p.tile[1]);
    fr_kernel_int(&k, "POINTS_H", p.points[0]);
    fr_kernel_int(&k, "POINTS_W", p.points[1]);
    for (int pair = 0; pair < MOST_PAIRS; pair++)
        fr_kernel_float(&k, fr_format(b->arena, "POINT_%d", pair), positive_point(points, pair));
    fr_kernel_int(&k, "ROWS", p.tiling.rows);
    fr_kernel_int(&k, "VECTORS", p.tiling.vectors);
    fr_kernel_int(&k, "BLOCK_TILES", p.block);
    k.attrs.flops = fr_dim_muli(fr_elements(b, y), 2 * p.channels * p.taps[0] * p.taps[1]);
    k.attrs.arithmetic = arithmetic(&p, y);
    fr_kernel_stream(&k, y->type, fr_extent(y, -1));
    fr_dim shared = fr_int(b, p.planes * (p.block * (p.channels + SLACK) + SLACK));
    fr_kernel_result(&k, (fr_type){FR_F32, FR_SHAPE(shared)});
    out[0] = fr_kernel_end(&k);
}

#define WINOGRAD(points)                                                                           \
    static double cost_##points(const fr_target *t, const fr_node *n) {                            \
        return cost(t, n, points);                                                                 \
    }                                                                                              \
    static void lower_##points(const fr_target *t, fr_builder *b, const fr_node *n, fr_val *out) { \
        lower(t, b, n, out, points);                                                               \
    }                                                                                              \
    const fr_strategy fr_cpu_winograd_##points = {"winograd_" #points, &fr_op_conv, cost_##points, \
                                                  lower_##points}

WINOGRAD(4);
WINOGRAD(6);
WINOGRAD(8);
