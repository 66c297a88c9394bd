/* Register tiles and cache blocks of matrix products, with estimates of their time. The estimates
 * assume two vector loads and two multiply-adds per cycle, and a multiply-add latency of four
 * cycles. */
#include <math.h>

#include "base/integer.h"
#include "ops/compose.h"
#include "target/cpu/strategies.h"

enum { MAX_ROWS = 12, MAX_SCATTERED_ROWS = 8 };

/* With fewer terms in a segment or in all, kernels/product.c inlines its tiles. */
enum { MIN_SEGMENT = 64, MIN_TERMS = 128 };

int64_t fr_guess_rows(fr_dim rows) {
    enum { MULTIPLE_OF_ALL_HEIGHTS = 27720 };
    return fr_dim_is_const(rows) ? fr_max_int(fr_dim_value(rows), 1) : MULTIPLE_OF_ALL_HEIGHTS;
}

int fr_max_tile_rows(const fr_lowering *l, int vectors) {
    return (int)fr_min_int((l->target->registers - vectors - 1) / vectors, MAX_ROWS);
}

/* A step is bound by its multiply-adds, its loads, the latency, or the weights' way from the second
 * level of the cache. Loads cost a little even when they are not the bound. */
static double step_cycles(int64_t rows, int64_t vectors, int lanes) {
    enum { LATENCY = 4, FLOATS_PER_CYCLE = 6 };
    if (rows == 0 || vectors == 0) return 0;
    double loads = (double)(rows + vectors), transfer = (double)vectors * lanes / FLOATS_PER_CYCLE;
    return fmax(fmax((double)(rows * vectors), loads) / 2, fmax(LATENCY, transfer)) + 0.05 * loads;
}

static double panel_cycles(fr_tiling tiling, int64_t rows, int64_t vectors) {
    int64_t whole = rows / tiling.rows;
    int lanes = tiling.width / tiling.vectors;
    return (double)whole * step_cycles(tiling.rows, vectors, lanes) +
           step_cycles(rows % tiling.rows, vectors, lanes);
}

double fr_tile_cycles(const fr_lowering *l, fr_tiling tiling, int64_t rows, int64_t columns) {
    int64_t vectors = fr_ceil_div_int(columns, l->target->lanes), whole = vectors / tiling.vectors;
    return (double)whole * panel_cycles(tiling, rows, tiling.vectors) +
           panel_cycles(tiling, rows, vectors % tiling.vectors);
}

static int max_rows(const fr_lowering *l, int vectors, bool scattered) {
    return (int)fr_min_int(fr_max_tile_rows(l, vectors), scattered ? MAX_SCATTERED_ROWS : MAX_ROWS);
}

/* The fastest tile that is `narrowest` to `widest` vectors wide. On a near tie, the larger tile
 * wins. */
static fr_tiling best_tiling(const fr_lowering *l, int64_t rows, int64_t columns, bool scattered,
                             int narrowest, int widest) {
    fr_tiling best = {1, widest, widest * l->target->lanes};
    double best_cycles = INFINITY;
    for (int vectors = widest; vectors >= narrowest; vectors--) {
        int tallest = max_rows(l, vectors, scattered);
        for (int height = tallest; height >= tallest - tallest / 3; height--) {
            fr_tiling tiling = {height, vectors, vectors * l->target->lanes};
            /* A partial last panel costs memory for its padding, and a second copy of the code. */
            double padding = (double)fr_round_up_int(columns, tiling.width) / (double)columns;
            double cycles = fr_tile_cycles(l, tiling, rows, columns) * (1 + 0.2 * (padding - 1));
            if (padding > 1) cycles *= 1.02;
            /* Tiles of one height prefetch at an even rate, and need only one copy too. */
            if (rows > height && rows % height != 0) cycles *= 1.006;
            if (cycles >= best_cycles * 0.995) continue;
            best = tiling;
            best_cycles = cycles;
        }
    }
    return best;
}

/* Without an 8-bit dot product, each product of 16-bit pairs needs a temporary register, and a wide
 * tile leaves none free. */
static int max_vectors(const fr_target *t, fr_dtype dtype) {
    return dtype != FR_F32 && t->dot.left == FR_I16 ? 2 : FR_MAX_VECTORS;
}

fr_tiling fr_choose_tiling(const fr_lowering *l, fr_dtype dtype, int64_t rows, int64_t columns,
                           bool scattered) {
    int widest = max_vectors(l->target, dtype);
    fr_tiling tiling = best_tiling(l, rows, columns, scattered, 1, widest);
    int needed = (int)fr_min_int(fr_ceil_div_int(columns, l->target->lanes), widest);
    int vectors = fr_knob_between(l, "vectors", tiling.vectors, needed > 3 ? 2 : 1, needed);
    if (vectors != tiling.vectors)
        tiling = best_tiling(l, rows, columns, scattered, vectors, vectors);
    int tallest = max_rows(l, vectors, scattered);
    tiling.rows = fr_knob_between(l, "rows", tiling.rows, tallest - tallest / 3,
                                  (int)fr_min_int(tallest, rows - 1));
    return tiling;
}

double fr_overlapped_cycles(const fr_lowering *l, double arithmetic, double bytes) {
    enum { BYTES_PER_CYCLE = 8 };
    double transfer = bytes / BYTES_PER_CYCLE;
    return fmax(arithmetic, transfer) + 0.25 * fmin(arithmetic, transfer);
}

int64_t fr_pass_depth(const fr_lowering *l, fr_tiling tiling, fr_dim depth) {
    return fr_pass_depth_within(l, tiling, depth, l->target->cache_bytes / 4);
}

int64_t fr_pass_depth_within(const fr_lowering *l, fr_tiling tiling, fr_dim depth, int64_t bytes) {
    enum { KIB = 1024, CAP = 1 << 20 };
    int64_t term_bytes = tiling.width * (int64_t)sizeof(float);
    int64_t panel_bytes = fr_min_int(fr_dim_range(depth).high, CAP) * term_bytes;
    int64_t kib = fr_size_knob(l, "pass_kib", bytes / KIB, FR_INTS(8, 16, 32, 64, 128, 256),
                               fr_ceil_div_int(panel_bytes, KIB));
    return kib * KIB / term_bytes;
}

int64_t fr_segment_depth(const fr_lowering *l, fr_tiling tiling, fr_dim depth) {
    int64_t max_depth = fr_pass_depth(l, tiling, depth), terms = fr_max_int(fr_dim_value(depth), 1);
    return fr_dim_is_const(depth) ? fr_ceil_div_int(terms, fr_ceil_div_int(terms, max_depth))
                                  : max_depth;
}

/* A block of the left operand should stay in the cache
 * from one panel to the next. But each block reads all of the weights again, so weights that do not
 * fit in the cache get blocks long enough to hide that. */
int64_t fr_block_rows(const fr_lowering *l, fr_tiling tiling, fr_product_size size) {
    enum { MIN_ROWS = 24, ENOUGH_TO_HIDE_WEIGHTS = 256 };
    if (l->target->saves_memory) return tiling.rows;
    int64_t row_bytes = fr_max_int(fr_dim_guess(size.depth), 1) * (int64_t)sizeof(float);
    bool large =
        (double)row_bytes * (double)fr_dim_guess(size.columns) > l->target->cache_bytes / 2.0;
    int64_t rows = fr_min_int(l->target->cache_bytes / 8 / row_bytes, ENOUGH_TO_HIDE_WEIGHTS);
    rows =
        fr_size_knob(l, "block_rows", large ? ENOUGH_TO_HIDE_WEIGHTS : fr_max_int(rows, MIN_ROWS),
                     FR_INTS(12, 24, 48, 96, 192, 384, 768), fr_dim_range(size.rows).high);
    return fr_round_up_int(rows, tiling.rows);
}

/* Whether prefetching the weights is pointless: they fit in the cache, and serve so many rows that
 * the first, cold read does not matter. */
static bool weights_stay_in_cache(const fr_lowering *l, fr_product_size size) {
    enum { MANY_ROWS = 2048 };
    double weights = (double)fr_dim_guess(size.depth) * (double)fr_dim_guess(size.columns);
    return fr_dim_range(size.rows).low >= MANY_ROWS &&
           weights * sizeof(float) <= l->target->cache_bytes / 4.0;
}

/* Prefetching pays if the result is too large
 * to stay in the cache, and the sum takes long enough to hide the fetch. */
bool fr_should_prefetch_result(const fr_lowering *l, fr_product_size size) {
    if (fr_dim_range(size.depth).high < l->target->defaults.min_depth_to_prefetch) return false;
    return !fr_dim_is_const(size.rows) ||
           fr_dim_guess(fr_dim_mul(size.rows, size.columns)) > l->target->cache_bytes / 16;
}

void fr_add_prefetches(fr_kernel *k, int64_t floats, int64_t rows, int tile_rows) {
    enum { LINE_FLOATS = 16, MAX_LINES = 4 };
    int64_t tiles = fr_ceil_div_int(fr_max_int(rows, 1), tile_rows);
    fr_kernel_int(k, "PREFETCHES",
                  fr_min_int(fr_ceil_div_int(floats, LINE_FLOATS * tiles), MAX_LINES));
}

static void add_knobs(const fr_lowering *l, fr_kernel *k, fr_tiling tiling, fr_product_size size,
                      bool packed) {
    bool several_tiles = fr_dim_range(size.rows).high > tiling.rows;
    bool several_panels = fr_dim_range(size.columns).high > tiling.width;
    fr_kernel_int(k, "BLOCK_ROWS", fr_block_rows(l, tiling, size));
    fr_kernel_int(k, "BY_COLUMNS",
                  several_tiles && several_panels && fr_bool_knob(l, "by_columns", false));
    fr_kernel_int(k, "PREFETCH_DISTANCE",
                  packed ? FR_KNOB(l, "ahead", !weights_stay_in_cache(l, size), 0, 1, 2) : 0);
    fr_add_prefetches(k, tiling.width, fr_dim_guess(size.rows), tiling.rows);
    fr_kernel_int(k, "PREFETCH_RESULT",
                  several_tiles && fr_bool_knob(l, "prepare", fr_should_prefetch_result(l, size)));
    fr_add_tile_unroll_knob(l, k);
    fr_add_spread_knob(l, k, k->attrs.flops);
}

fr_kernel fr_begin_product(const fr_lowering *l, fr_builder *b, const char *name,
                           const fr_template *rows, fr_dtype dtype) {
    if (dtype == FR_F32) {
        fr_kernel k = fr_kernel_begin(b, name, rows);
        fr_kernel_include(&k, &fr_template_product);
        return k;
    }
    fr_kernel k = fr_kernel_begin(
        b,
        fr_format(b->arena, "%s_%s", l->target->dot.left == FR_U16 ? "bfloat16" : "integer", name),
        &fr_template_words);
    fr_kernel_include(&k, rows);
    fr_kernel_include(&k, &fr_template_product);
    fr_kernel_define(&k, "WORDS", l->target->dot.name);
    return k;
}

/* Whether a tile is summed so soon that a way through memory to a light epilogue would count. */
static bool has_few_terms(fr_product_size size) {
    return fr_dim_range(size.depth).high < MIN_TERMS;
}

void fr_open_product(fr_kernel *k, fr_product_size size, int64_t depth, const char *names) {
    if (depth < MIN_SEGMENT) return;
    k->attrs.closed_if_light = has_few_terms(size);
    fr_kernel_open(k, "BATCHES M N FEW_TERMS LAST_ROWS BLOCK_ROWS PREFETCH_RESULT");
    fr_kernel_open(k, names);
}

void fr_last_rows_parameters(fr_kernel *k, fr_dim rows, int tile_rows) {
    fr_dim last = fr_dim_mod(rows, fr_int(k->b, tile_rows));
    fr_kernel_size(k, "LAST_ROWS", last);
    fr_kernel_size(k, "SHORT_ROWS", last);
}

void fr_product_parameters(const fr_lowering *l, fr_kernel *k, fr_tiling tiling,
                           fr_product_size size, int64_t depth, bool packed) {
    int64_t ragged = fr_dim_is_const(size.columns) ? fr_dim_value(size.columns) % tiling.width : 0;
    fr_kernel_size(k, "BATCHES", size.batches);
    fr_kernel_size(k, "M", size.rows);
    fr_kernel_size(k, "N", size.columns);
    fr_kernel_int(k, "ROWS", tiling.rows);
    fr_last_rows_parameters(k, size.rows, tiling.rows);
    fr_kernel_int(k, "VECTORS", tiling.vectors);
    fr_kernel_int(k, "LAST_VECTORS",
                  ragged ? fr_ceil_div_int(ragged, l->target->lanes) : tiling.vectors);
    fr_kernel_int(k, "SHORT_SEGMENTS", depth < MIN_SEGMENT);
    fr_kernel_int(k, "FEW_TERMS", has_few_terms(size));
    k->attrs.flops = fr_product_flops(size);
    add_knobs(l, k, tiling, size, packed);
}
