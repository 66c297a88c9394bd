/* Winograd's convolution on a CPU. There is one strategy for each number of points along an axis:
 * with 3 taps, 4, 6 and 8 points give F(2,3), F(4,3) and F(6,3). */
#include <math.h>

#include "base/integer.h"
#include "ops/compose.h"
#include "target/common/winograd.h"
#include "target/cpu/strategies.h"

typedef struct plan {
    fr_winograd_form form;
    int64_t tiles, block; /* an estimate of all tiles, and the most in a block */
    fr_tiling tiling;
} plan;

/* The tiles in a block. A block's transformed inputs and products should fit in a third of the
 * cache, which leaves room for the weights that stream through. Weights that are much larger than
 * the cache are read from memory again for each block, so they get the longest block. */
static int64_t block_tiles(const fr_lowering *l, const plan *p) {
    const fr_winograd_form *f = &p->form;
    int64_t min_tiles = l->target->defaults.min_winograd_block;
    int64_t max_tiles = l->target->defaults.max_winograd_block;
    int64_t tile_bytes = f->planes * (f->channels + p->tiling.width) * (int64_t)sizeof(float);
    int64_t weight_bytes = f->planes * f->channels * f->outputs * (int64_t)sizeof(float);
    int64_t tiles = fr_max_int(l->target->cache_bytes / 3 / tile_bytes, min_tiles);
    if (weight_bytes > l->target->cache_bytes * 4L) tiles = max_tiles;
    tiles = fr_size_knob(l, "block_tiles", fr_min_int(tiles, max_tiles),
                         FR_INTS(6, 12, 18, 24, 36, 48, 72, 108), fr_dim_range(p->form.tiles).high);
    return fr_round_up_int(tiles, p->tiling.rows);
}

static bool make_plan(const fr_lowering *l, const fr_node *n, int points, plan *p) {
    if (!fr_strided_winograd_form_of(l, n, points, &p->form)) return false;
    fr_dim tiles = p->form.tiles;
    p->tiles = fr_max_int(fr_dim_guess(tiles), 1);
    fr_tiling tiling = fr_choose_tiling(l, FR_F32, fr_guess_rows(tiles), p->form.outputs, false);
    p->tiling = tiling;
    p->block = block_tiles(l, p);
    return true;
}

static double cost(const fr_lowering *l, const fr_node *n, int points) {
    plan p;
    if (!make_plan(l, n, points, &p)) return FR_DOES_NOT_APPLY;
    enum { STORE_COST_IN_TERMS = 3, CHECK_CYCLES_PER_PIXEL = 12 };
    int64_t padded = fr_round_up_int(p.form.outputs, p.tiling.width);
    double products = fr_tile_cycles(l, p.tiling, p.tiles, padded) * p.form.planes *
                      (double)(p.form.channels + STORE_COST_IN_TERMS);
    int phases = p.form.phases[0] * p.form.phases[1];
    double vectors = phases * ceil((double)p.form.channels / phases / l->target->lanes) +
                     ceil((double)p.form.outputs / l->target->lanes);
    double transforms = (double)p.tiles * p.form.planes * vectors * (1.5 + points / 4.0);
    double checks = l->risks.raw_input
                        ? (double)p.tiles * p.form.tile[0] * p.form.tile[1] * CHECK_CYCLES_PER_PIXEL
                        : 0;
    double bytes = (double)(p.form.planes * p.form.channels * padded) * sizeof(float);
    /* Strided Winograd makes the weights up to 16 times as large, so it is chosen only if it is
     * clearly cheaper than the direct kernel. The margin is wider if the image's size is a guess:
     * on a smaller image, reading those weights would take longer than the direct sum. */
    double margin = phases == 1 ? 1 : fr_dim_is_const(p.form.tiles) ? 1.25 : 1.5;
    return (fr_overlapped_cycles(l, products, bytes) + transforms + checks) * margin *
           fr_winograd_handicap(l, &p.form);
}

/* Moves the taps within a stride into the channels, after padding the filter with zeros to whole
 * strides. */
static fr_val split_into_phases(fr_builder *b, fr_val w, const fr_winograd_form *f) {
    w = fr_with_rank(b, w, 4);
    for (int axis = 1; axis >= 0; axis--) {
        fr_dim taps = fr_int(b, f->taps[axis]), phases = fr_int(b, f->phases[axis]);
        w = FR_PACKING(b, fr_pad_axis(b, w, axis, fr_int(b, 0),
                                      fr_dim_sub(fr_dim_mul(taps, phases), fr_extent(w, axis)), 0));
        w = fr_split_axis(b, w, axis, FR_SHAPE(taps, phases));
    }
    return fr_move_axis(b, w, 1, 2);
}

/* Transforms and packs weights of [taps..., channels, outputs] into [panels, planes, channels,
 * width]. */
static fr_val transform_weights(fr_builder *b, fr_val w, const plan *p) {
    int taps = p->form.taps[0] * p->form.taps[1];
    if (p->form.phases[0] * p->form.phases[1] > 1) w = split_into_phases(b, w, &p->form);
    w = fr_pack_panels(b, fr_merge_axes(b, w, 0, fr_rank(w) - 1), p->tiling.width);
    w = fr_reshape(
        b, w,
        FR_SHAPE(fr_extent(w, 0), fr_int(b, taps), fr_int(b, p->form.channels * p->tiling.width)));
    return FR_PACKING(b, fr_matmul(b, fr_winograd_weight_matrix(b, &p->form), w));
}

static void add_form(fr_kernel *k, const fr_winograd_form *f, int points) {
    fr_arena *arena = k->b->arena;
    fr_kernel_int(k, "N", f->outputs);
    fr_kernel_int(k, "PLANES", f->planes);
    for (int axis = 0; axis < 2; axis++) {
        fr_kernel_int(k, fr_format(arena, "PHASES_%c", "HW"[axis]), f->phases[axis]);
        fr_kernel_int(k, fr_format(arena, "TILE_%c", "HW"[axis]), f->tile[axis]);
        fr_kernel_int(k, fr_format(arena, "POINTS_%c", "HW"[axis]), f->points[axis]);
    }
    for (int pair = 0; pair < FR_WINOGRAD_PAIRS; pair++)
        fr_kernel_float(k, fr_format(arena, "POINT_%d", pair),
                        fr_winograd_point(points, 2 * pair + 1));
}

/* With enough channels, a tile takes so long that its sizes may as well be read at run time. */
static void add_channels(const fr_lowering *l, fr_kernel *k, const plan *p, int64_t channels) {
    enum { MIN_CHANNELS = 16 };
    fr_kernel_int(k, "CHANNELS", channels);
    fr_kernel_int(k, "MAX_CHANNELS", channels);
    fr_kernel_int(k, "LAST_LANES", channels % l->target->lanes);
    if (fr_min_int(channels, p->form.outputs) >= MIN_CHANNELS &&
        p->form.outputs % l->target->lanes == 0)
        fr_kernel_open(k, "IMAGES CHANNELS MAX_CHANNELS N BLOCK_TILES IN_H IN_W OUT_H OUT_W PAD_H "
                          "PAD_W TAPS_H TAPS_W LAST_ROWS PLANES PANEL_WIDTH");
}

static void add_knobs(const fr_lowering *l, fr_kernel *k, const plan *p) {
    fr_kernel_int(k, "ROWS", p->tiling.rows);
    fr_last_rows_parameters(k, p->form.tiles, p->tiling.rows);
    fr_kernel_int(k, "VECTORS", p->tiling.vectors);
    fr_kernel_int(k, "PANEL_WIDTH", p->tiling.width);
    fr_kernel_int(k, "BLOCK_TILES", p->block);
    fr_kernel_int(k, "SPLIT", fr_split_knob(l));
    fr_kernel_int(k, "PREFETCH_DISTANCE", FR_KNOB(l, "ahead", 1, 0, 2, 4));
    fr_add_prefetches(k, p->tiling.width, fr_min_int(p->tiles, p->block), p->tiling.rows);
    fr_kernel_int(k, "PREFETCH_RESULT", fr_bool_knob(l, "prepare", true));
    fr_add_tile_unroll_knob(l, k);
    fr_add_spread_knob(l, k, k->attrs.flops);
}

/* Includes a tile's input transform. Its last vector may reach past the end of a row, as does the
 * flag of a checked tile. */
static void include_input_transform(const fr_lowering *l, fr_kernel *k, const fr_winograd_form *f) {
    int64_t lanes = l->target->lanes, run = f->channels / f->phases[0];
    int64_t together = run / f->phases[1];
    if (together < f->channels && run <= lanes) {
        together = f->channels <= lanes ? f->channels : run;
        fr_kernel_int(k, "JOINED_ROWS", together / run);
        fr_kernel_include(k, &fr_template_winograd_phases);
    } else {
        fr_kernel_include(k, &fr_template_winograd_channels);
    }
    fr_kernel_int(k, "INPUT_SLACK",
                  fr_max_int(fr_round_up_int(together, lanes) - together, l->risks.raw_input));
}

static fr_kernel begin_kernel(const fr_lowering *l, fr_builder *b, const fr_node *n,
                              const plan *p) {
    const char *name = fr_format(b->arena, "winograd_%dx%d", p->form.tile[0], p->form.tile[1]);
    fr_val w = n->in[1];
    fr_kernel k = fr_kernel_begin(b, name, &fr_template_winograd_transforms);
    include_input_transform(l, &k, &p->form);
    if (l->risks.raw_input) fr_kernel_include(&k, &fr_template_winograd_check);
    fr_kernel_include(&k, &fr_template_winograd);
    fr_kernel_operand(&k, "INPUT", n->in[0]);
    fr_kernel_operand(&k, "WEIGHTS", transform_weights(b, w, p));
    if (!l->risks.raw_input) return k;
    fr_ints strides = ((const fr_conv_attrs *)n->attrs)->window.strides;
    fr_shape row =
        FR_SHAPE(fr_int(b, p->form.points[1] * strides.at[strides.count - 1]), fr_extent(w, -2));
    fr_kernel_operand(&k, "GAINS", FR_PACKING(b, fr_broadcast(b, fr_channel_gains(b, w), row)));
    fr_kernel_operand(&k, "PLAIN_WEIGHTS",
                      fr_pack_panels(b, fr_merge_axes(b, w, 0, fr_rank(w) - 1), p->tiling.width));
    fr_winograd_check_parameters(&k);
    return k;
}

static void lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out, int points) {
    enum { MAX_STEP_PADDING = 48 }; /* what ODD_LINES in the kernel can add to a step, in floats */
    plan p;
    if (!make_plan(l, n, points, &p)) return;
    fr_val y = n->out[0];
    fr_kernel k = begin_kernel(l, b, n, &p);
    fr_window_parameters(&k, "HW", n->in[0], y, fr_conv_taps(n),
                         &((const fr_conv_attrs *)n->attrs)->window);
    fr_kernel_size(&k, "IMAGES", fr_extent(y, 0));
    add_channels(l, &k, &p, fr_dim_value(fr_extent(n->in[1], -2)));
    add_form(&k, &p.form, points);
    k.attrs.flops = fr_product_flops(fr_conv_size(n));
    k.attrs.arithmetic = fr_product_flops(fr_winograd_size(&p.form));
    add_knobs(l, &k, &p);
    fr_kernel_stream(&k, y->type, fr_extent(y, -1));
    /* Working space for the transformed inputs, and the products, of a block that the threads
     * share. */
    fr_dim shared = fr_int(
        b, p.form.planes * (p.block * (p.form.channels + MAX_STEP_PADDING) + MAX_STEP_PADDING));
    fr_kernel_result(&k, "SHARED_INPUTS", (fr_type){FR_F32, FR_SHAPE(shared)});
    int64_t panels = fr_ceil_div_int(p.form.outputs, p.tiling.width);
    shared = fr_int(b, panels * p.form.planes * (p.block * p.tiling.width + MAX_STEP_PADDING));
    fr_kernel_result(&k, "SHARED_PRODUCTS", (fr_type){FR_F32, FR_SHAPE(shared)});
    out[0] = fr_kernel_end(&k);
}

FR_WINOGRAD_STRATEGY(cpu, 4);
FR_WINOGRAD_STRATEGY(cpu, 6);
FR_WINOGRAD_STRATEGY(cpu, 8);
