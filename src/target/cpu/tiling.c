/* Tile shapes, cache blocks, and estimates of their time. The estimates assume two vector loads and
 * two multiply-adds a cycle, with a latency of four. */
#include <math.h>

#include "base/integer.h"
#include "ops/compose.h"
#include "target/cpu/strategies.h"

enum { MOST_ROWS = 12, MOST_SCATTERED_ROWS = 8 };

int64_t fr_guess_rows(fr_dim rows) {
    enum { EVERY_HEIGHT_DIVIDES = 27720 };
    return fr_dim_is_const(rows) ? fr_max_int(fr_dim_value(rows), 1) : EVERY_HEIGHT_DIVIDES;
}

int fr_tile_rows_for(const fr_lowering *l, int vectors) {
    return (int)fr_min_int((l->target->registers - vectors - 1) / vectors, MOST_ROWS);
}

static double step_cycles(int64_t rows, int64_t vectors) {
    if (rows == 0 || vectors == 0) return 0;
    /* A load costs a little even while the multipliers are the limit. */
    double loads = (double)(rows + vectors);
    return fmax(fmax((double)(rows * vectors), loads) / 2, 4) + 0.05 * loads;
}

static double panel_cycles(fr_tiling tiling, int64_t rows, int64_t vectors) {
    int64_t whole = rows / tiling.rows;
    return (double)whole * step_cycles(tiling.rows, vectors) +
           step_cycles(rows % tiling.rows, vectors);
}

double fr_tile_cycles(const fr_lowering *l, fr_tiling tiling, int64_t rows, int64_t columns) {
    int64_t vectors = fr_ceil_div_int(columns, l->target->lanes), whole = vectors / tiling.vectors;
    return (double)whole * panel_cycles(tiling, rows, tiling.vectors) +
           panel_cycles(tiling, rows, vectors % tiling.vectors);
}

static int most_rows(const fr_lowering *l, int vectors, bool scattered) {
    return (int)fr_min_int(fr_tile_rows_for(l, vectors),
                           scattered ? MOST_SCATTERED_ROWS : MOST_ROWS);
}

/* Of those with `fewest` to `most` vectors. */
static fr_tiling best_tiling(const fr_lowering *l, int64_t rows, int64_t columns, bool scattered,
                             int fewest, int most) {
    fr_tiling best = {1, most, most * l->target->lanes};
    double least = INFINITY;
    for (int vectors = most; vectors >= fewest; vectors--) {
        int highest = most_rows(l, vectors, scattered);
        for (int height = highest; height >= highest - highest / 3; height--) {
            fr_tiling tiling = {height, vectors, vectors * l->target->lanes};
            /* Padding the last panel costs memory, and a second copy of the code. */
            double padding = (double)fr_round_up_int(columns, tiling.width) / (double)columns;
            double cycles = fr_tile_cycles(l, tiling, rows, columns) * (1 + 0.2 * (padding - 1));
            if (padding > 1) cycles *= 1.02;
            if (cycles >= least * 0.995) continue;
            best = tiling;
            least = cycles;
        }
    }
    return best;
}

/* Without an 8-bit dot product, each product of 16-bit pairs needs a temporary register, and a wide
 * tile leaves none free. */
static int most_vectors(const fr_target *t, fr_dtype dtype) {
    return dtype != FR_F32 && t->dot.left == FR_I16 ? 2 : FR_MOST_VECTORS;
}

fr_tiling fr_choose_tiling(const fr_lowering *l, fr_dtype dtype, int64_t rows, int64_t columns,
                           bool scattered) {
    int widest = most_vectors(l->target, dtype);
    fr_tiling tiling = best_tiling(l, rows, columns, scattered, 1, widest);
    int needed = (int)fr_min_int(fr_ceil_div_int(columns, l->target->lanes), widest);
    int vectors = fr_knob_between(l, "vectors", tiling.vectors, needed > 3 ? 2 : 1, needed);
    if (vectors != tiling.vectors)
        tiling = best_tiling(l, rows, columns, scattered, vectors, vectors);
    int highest = most_rows(l, vectors, scattered);
    tiling.rows = fr_knob_between(l, "rows", tiling.rows, highest - highest / 3,
                                  (int)fr_min_int(highest, rows - 1));
    return tiling;
}

double fr_overlapped_cycles(const fr_lowering *l, double arithmetic, double bytes) {
    enum { BYTES_A_CYCLE = 8 };
    double transfer = bytes / BYTES_A_CYCLE;
    return fmax(arithmetic, transfer) + 0.25 * fmin(arithmetic, transfer);
}

int64_t fr_pass_depth(const fr_lowering *l, fr_tiling tiling, fr_dim depth) {
    enum { KIB = 1024, PLENTY = 1 << 20 };
    int64_t term_bytes = tiling.width * (int64_t)sizeof(float);
    int64_t panel_bytes = fr_min_int(fr_dim_range(depth).high, PLENTY) * term_bytes;
    int64_t kib = fr_size_knob(l, "pass_kib", l->target->cache_bytes / 4 / KIB,
                               FR_INTS(8, 16, 32, 64, 128, 256), fr_ceil_div_int(panel_bytes, KIB));
    return kib * KIB / term_bytes;
}

/* A block's rows of x should stay in the cache from one panel to the next. But each block reads all
 * of the weights again, so large weights get blocks long enough to hide that. */
static int64_t block_rows(const fr_lowering *l, fr_tiling tiling, fr_product_size size) {
    enum { FEWEST = 24, ENOUGH_TO_HIDE_WEIGHTS = 256 };
    int64_t row_bytes = fr_max_int(fr_dim_guess(size.depth), 1) * (int64_t)sizeof(float);
    bool large =
        (double)row_bytes * (double)fr_dim_guess(size.columns) > l->target->cache_bytes / 2.0;
    int64_t rows = fr_min_int(l->target->cache_bytes / 8 / row_bytes, ENOUGH_TO_HIDE_WEIGHTS);
    rows = fr_size_knob(l, "block_rows", large ? ENOUGH_TO_HIDE_WEIGHTS : fr_max_int(rows, FEWEST),
                        FR_INTS(12, 24, 48, 96, 192, 384, 768), fr_dim_range(size.rows).high);
    return fr_round_up_int(rows, tiling.rows);
}

/* Small weights that serve very many rows are cold for too short a time to matter. */
static bool stays_in_cache(const fr_lowering *l, fr_product_size size) {
    enum { MANY_ROWS = 2048 };
    double weights = (double)fr_dim_guess(size.depth) * (double)fr_dim_guess(size.columns);
    return fr_dim_range(size.rows).low >= MANY_ROWS &&
           weights * sizeof(float) <= l->target->cache_bytes / 4.0;
}

/* A result that leaves the cache is fetched while its tile is summed, if that takes long enough. */
static bool is_worth_preparing(const fr_lowering *l, fr_product_size size) {
    if (fr_dim_range(size.depth).high < l->target->defaults.min_depth_to_prefetch) return false;
    return fr_dim_guess(fr_dim_mul(size.rows, size.columns)) > l->target->cache_bytes / 16;
}

static void add_schedule(const fr_lowering *l, fr_kernel *k, fr_tiling tiling, fr_product_size size,
                         bool packed) {
    bool several_tiles = fr_dim_range(size.rows).high > tiling.rows;
    bool several_panels = fr_dim_range(size.columns).high > tiling.width;
    fr_kernel_int(k, "BLOCK_ROWS", block_rows(l, tiling, size));
    fr_kernel_int(k, "BY_COLUMNS",
                  several_tiles && several_panels && fr_switch(l, "by_columns", false));
    fr_kernel_int(k, "AHEAD", packed ? FR_KNOB(l, "ahead", !stays_in_cache(l, size), 0, 1, 2) : 0);
    fr_kernel_int(k, "PREPARE",
                  several_tiles && fr_switch(l, "prepare", is_worth_preparing(l, size)));
    fr_add_tile_unroll(l, k);
    fr_add_spread(l, k, k->attrs.flops);
}

fr_kernel fr_begin_product(const fr_lowering *l, fr_builder *b, const char *name,
                           const fr_template *rows, fr_dtype dtype) {
    if (dtype == FR_F32) {
        fr_kernel k = fr_kernel_begin(b, name, rows);
        fr_kernel_include(&k, &fr_template_product);
        return k;
    }
    fr_kernel k = fr_kernel_begin(b, fr_format(b->arena, "integer_%s", name), &fr_template_words);
    fr_kernel_include(&k, rows);
    fr_kernel_include(&k, &fr_template_product);
    fr_kernel_define(&k, "WORDS", l->target->dot.name);
    return k;
}

void fr_product_parameters(const fr_lowering *l, fr_kernel *k, fr_tiling tiling,
                           fr_product_size size, bool packed) {
    int64_t ragged = fr_dim_is_const(size.columns) ? fr_dim_value(size.columns) % tiling.width : 0;
    fr_kernel_size(k, "BATCHES", size.batches);
    fr_kernel_size(k, "M", size.rows);
    fr_kernel_size(k, "N", size.columns);
    fr_kernel_int(k, "ROWS", tiling.rows);
    fr_kernel_int(k, "VECTORS", tiling.vectors);
    fr_kernel_int(k, "LAST_VECTORS",
                  ragged ? fr_ceil_div_int(ragged, l->target->lanes) : tiling.vectors);
    k->attrs.flops = fr_product_flops(size);
    add_schedule(l, k, tiling, size, packed);
}
