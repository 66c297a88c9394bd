/* Products with constant weights that take fewer multiplications than their definition, for more
 * additions: `paired` (Winograd's inner product) and `strassen`. Each serves a matmul, and a
 * convolution whose windows it packs as rows. */
#include <math.h>

#include "base/integer.h"
#include "ops/compose.h"
#include "target/cpu/balance.h"
#include "target/cpu/strategies.h"

typedef struct plan {
    fr_product_size size;
    int64_t depth, columns;
    fr_tiling tiling;
    int64_t band;              /* the columns that a task multiplies */
    int64_t terms, pass_terms; /* with their padding */
    int64_t padded_terms;      /* to which a packed row has zeros */
    int64_t left_row;          /* the floats of a packed row */
    int64_t group_rows, block_rows;
    double share; /* of the plain product's time */
} plan;

typedef struct method {
    const char *name;
    const fr_template *source;
    bool (*make_plan)(const fr_lowering *l, plan *p);
    void (*add_parameters)(const fr_lowering *l, fr_kernel *k, const plan *p, const fr_balanced *w);
} method;

/* Rows that are an odd number of cache lines apart do not crowd into a few sets of the cache. */
static int64_t odd_lines(int64_t floats) { return (fr_ceil_div_int(floats, 16) | 1) * 16; }

/* Divides the terms evenly into passes over some `bytes` of weights, each a multiple of `unit`. */
static void plan_passes(const fr_lowering *l, plan *p, int64_t bytes, int64_t unit) {
    int64_t passes =
        fr_ceil_div_int(p->depth, fr_pass_depth_within(l, (fr_tiling){.width = (int)p->band},
                                                       p->size.depth, bytes));
    p->pass_terms = fr_round_up_int(fr_ceil_div_int(p->depth, passes), unit);
}

/* The plain product is only a yardstick here, and must not claim the node's knobs. */
static double plain_cycles(const fr_lowering *l, const plan *p, int64_t rows) {
    fr_lowering plain = fr_without_knobs(l);
    fr_tiling tiling = fr_choose_tiling(&plain, FR_F32, rows, p->columns, false);
    return fr_tile_cycles(l, tiling, rows, p->columns);
}

/* ---- Winograd's inner product. */

/* Three terms take two multiply-adds for each sum, unless their latency or the loads bind
 * them. The rest is the cost of issuing so many instructions. */
static double triple_cycles(int64_t rows, int vectors) {
    double loads = 3.0 * (double)(rows + vectors);
    return rows == 0
               ? 0
               : fmax(fmax((double)rows * vectors, loads / 2), 8) + 0.12 * loads + 0.25 * vectors;
}

static double paired_cycles(fr_tiling tiling, int64_t rows, int64_t columns) {
    int64_t whole = rows / tiling.rows;
    double panel = (double)whole * triple_cycles(tiling.rows, tiling.vectors) +
                   triple_cycles(rows % tiling.rows, tiling.vectors);
    return panel * (double)fr_ceil_div_int(columns, tiling.width) / 3;
}

/* Beside the sums, registers hold two rows of the weights, two factors and their two sums. */
static fr_tiling paired_tiling(const fr_lowering *l, int64_t rows, int64_t columns) {
    enum { MAX_ROWS = 10 };
    fr_tiling best = {1, 2, 2 * l->target->lanes};
    for (int vectors = FR_MAX_VECTORS; vectors >= 2; vectors--) {
        int tallest = (int)fr_min_int((l->target->registers - 4) / vectors - 2, MAX_ROWS);
        for (int height = tallest; height > 0 && height >= tallest - tallest / 4; height--) {
            fr_tiling tiling = {height, vectors, vectors * l->target->lanes};
            if (paired_cycles(tiling, rows, columns) < paired_cycles(best, rows, columns))
                best = tiling;
        }
    }
    return best;
}

static bool plan_paired(const fr_lowering *l, plan *p) {
    enum { PACKING_IN_COLUMNS = 10, FINISHING_IN_TERMS = 12, ROW_IN_CYCLES = 20 };
    enum { FIRST_CACHE = 32 << 10 };
    int64_t rows = fr_guess_rows(p->size.rows);
    p->tiling = paired_tiling(l, rows, p->columns);
    p->group_rows = p->tiling.rows;
    p->band = p->tiling.width;
    p->terms = fr_round_up_int(p->depth, 3);
    plan_passes(l, p, FIRST_CACHE, 3); /* the second cannot deliver weights this fast */
    p->padded_terms = fr_round_up_int(p->terms, 3 * (int64_t)l->target->lanes);
    p->left_row = odd_lines(p->padded_terms + l->target->lanes);
    double cycles = paired_cycles(p->tiling, rows, p->columns) *
                        (double)(p->terms + FINISHING_IN_TERMS) *
                        (1 + PACKING_IN_COLUMNS / (double)p->columns) +
                    (double)rows * ROW_IN_CYCLES;
    p->share = cycles / (plain_cycles(l, p, rows) * (double)p->depth);
    /* Where adders and multipliers share their ports, four operations take the place of three. And
     * on a core that runs another thread, instructions count for more than multiplications. */
    const double shared_core = 1.06;
    p->share *= l->target->has_spare_adders ? shared_core : 2;
    return true;
}

static fr_val pad_columns(fr_builder *b, fr_val v, const plan *p) {
    int64_t padding = fr_round_up_int(p->columns, p->band) - p->columns;
    return FR_PACKING(b, fr_pad_axis(b, v, fr_rank(v) - 1, fr_int(b, 0), fr_int(b, padding), 0));
}

static void add_paired(const fr_lowering *l, fr_kernel *k, const plan *p, const fr_balanced *w) {
    fr_kernel_operand(k, "COLUMN_EXCESS", pad_columns(k->b, w->pair_sums, p));
    fr_add_prefetches(k, 3 * (int64_t)p->tiling.width, fr_dim_range(p->size.rows).low,
                      p->tiling.rows);
    fr_kernel_int(k, "WORK_FLOATS",
                  (p->terms > p->pass_terms ? p->block_rows : p->tiling.rows) * p->tiling.width);
    fr_kernel_int(k, "PREFETCH_RESULT", fr_should_prefetch_result(l, p->size));
    fr_last_rows_parameters(k, p->size.rows, p->tiling.rows);
    fr_kernel_open(k, "M N LAST_ROWS TERMS PADDED_TERMS PASS_TERMS LEFT_ROW BLOCK_ROWS WORK_FLOATS "
                      "PREFETCH_RESULT " FR_MATMUL_ROWS_SIZES " " FR_CONV_ROWS_SIZES);
}

static const method paired = {"paired", &fr_template_paired, plan_paired, add_paired};

/* ---- Strassen's product. */

enum { FEW_ROWS = 64 };

static bool plan_strassen(const fr_lowering *l, plan *p) {
    enum { SUMS_IN_ROWS = 5, PACKING_IN_COLUMNS = 24, FINISHING_IN_TERMS = 12, MANY_ROWS = 256 };
    enum { MEASURED_LANES = 8, HIDES_PACKING = 768 };
    if (fr_dim_range(p->size.rows).high < FEW_ROWS) return false;
    int64_t rows = fr_guess_rows(p->size.rows), pairs = fr_ceil_div_int(rows, 2);
    p->tiling = fr_choose_tiling(l, FR_F32, pairs, fr_ceil_div_int(p->columns, 2), false);
    p->group_rows = 2 * (int64_t)p->tiling.rows;
    p->band = 2 * (int64_t)p->tiling.width;
    plan_passes(l, p, l->target->cache_bytes / 4, 2 * (int64_t)l->target->lanes);
    p->terms = p->padded_terms = fr_round_up_int(p->depth, p->pass_terms);
    p->left_row = odd_lines(2 * p->terms + l->target->lanes);
    int64_t half_columns = fr_round_up_int(p->columns, p->band) / 2;
    /* Open rows are judged by the runs that have enough of them, since the others are plain. */
    int64_t least = fr_dim_is_const(p->size.rows) ? FEW_ROWS : 2 * FEW_ROWS;
    double block = (double)fr_min_int(fr_max_int(fr_dim_guess(p->size.rows), least), MANY_ROWS);
    /* The sums are bound by the caches, so they count for more beside wider vectors. */
    double sums = (FINISHING_IN_TERMS / (double)p->depth + PACKING_IN_COLUMNS / (double)p->columns +
                   SUMS_IN_ROWS / block) *
                  fmax(1, (double)l->target->lanes / MEASURED_LANES);
    double cycles = 3.5 * fr_tile_cycles(l, p->tiling, pairs, half_columns) * (double)p->terms;
    p->share = cycles * (1 + sums) / (plain_cycles(l, p, rows) * (double)p->depth);
    /* A run with few rows gains nothing, and only a large product hides what it still pays. */
    if (fr_dim_range(p->size.rows).low < FEW_ROWS &&
        fr_min_int(p->depth, p->columns) < HIDES_PACKING)
        p->share = fmax(p->share, 1);
    return true;
}

static void add_strassen(const fr_lowering *l, fr_kernel *k, const plan *p, const fr_balanced *w) {
    int64_t plane = fr_max_int(p->block_rows / 2, FEW_ROWS + p->tiling.rows) * p->tiling.width;
    fr_kernel_int(k, "FEW_ROWS", FEW_ROWS);
    fr_kernel_int(k, "PLANE", plane);
    fr_kernel_int(k, "WORK_FLOATS",
                  7 * plane + fr_max_int(p->pass_terms / 2 * p->tiling.width, p->left_row));
    fr_add_tile_unroll_knob(l, k);
    fr_kernel_open(k, "M N TERMS PADDED_TERMS PASS_TERMS LEFT_ROW BLOCK_ROWS WORK_FLOATS "
                      "PLANE " FR_MATMUL_ROWS_SIZES " " FR_CONV_ROWS_SIZES);
}

static const method strassen = {"strassen", &fr_template_strassen, plan_strassen, add_strassen};

/* ---- What they share. */

static const fr_strategy *plain_strategy(const fr_node *n) {
    return n->op == &fr_op_conv ? &fr_cpu_direct : &fr_cpu_matmul;
}

/* A window is packed a tap at a time, in whole vectors. */
static bool has_whole_taps(const fr_lowering *l, const plan *p, fr_val w) {
    int64_t channels = fr_dim_value(fr_extent(w, -2));
    return channels == p->depth || channels % l->target->lanes == 0;
}

static bool make_plan(const fr_lowering *l, const fr_node *n, const method *m, plan *p) {
    enum { MIN_SIZE = 32 };
    fr_val w = n->in[1];
    fr_lowering plain = fr_without_knobs(l);
    if (!l->precision.allows_transforms || l->target->saves_memory || !w->constant ||
        plain_strategy(n)->cost(&plain, n) < 0)
        return false;
    bool is_conv = n->op == &fr_op_conv;
    *p = (plan){is_conv ? fr_conv_size(n) : fr_matmul_size(n)};
    p->depth = fr_dim_value(p->size.depth);
    p->columns = fr_dim_value(p->size.columns);
    return fr_dim_is(p->size.batches, 1) && p->depth >= MIN_SIZE && p->columns >= MIN_SIZE &&
           (!is_conv || has_whole_taps(l, p, w)) && m->make_plan(l, p);
}

/* Rows that lie across memory are packed an element at a time. */
static double gathering_share(fr_val x, const plan *p) {
    enum { IN_COLUMNS = 300 };
    bool is_contiguous = fr_dim_is(fr_locate(x).view.strides.at[fr_rank(x) - 1], 1);
    return is_contiguous ? 0 : IN_COLUMNS / (double)p->columns;
}

/* Windows are packed with their padding, most of which `direct` skips if it is wide. */
static double padding_share(const fr_node *conv) {
    int64_t padding = fr_dim_guess(((const fr_conv_attrs *)conv->attrs)->window.before.at[0]);
    return (double)fr_max_int(padding - 1, 0) /
           (double)fr_max_int(fr_dim_guess(fr_extent(conv->in[0], 1)), 1);
}

/* The margin is for the time that balancing the weights adds to a compile. With a few rows, reading
 * the weights takes all the time. */
static double cost(const fr_lowering *l, const fr_node *n, const method *m) {
    enum { BOUND_BY_MEMORY = 8 };
    const double margin = 1.04;
    plan p;
    if (!make_plan(l, n, m, &p)) return FR_DOES_NOT_APPLY;
    double share = fr_dim_range(p.size.rows).high <= BOUND_BY_MEMORY ? fmax(p.share, 1) : p.share;
    share += n->op == &fr_op_conv ? padding_share(n) : gathering_share(n->in[0], &p);
    return plain_strategy(n)->cost(l, n) * share * margin;
}

static fr_kernel begin_matmul(fr_builder *b, const fr_node *n, const char *name, const plan *p) {
    fr_factors f = fr_matmul_factors(b, n);
    fr_located left = fr_locate(fr_with_batch_axes(b, f.x, &f.result));
    fr_kernel k = fr_kernel_begin(b, name, &fr_template_matmul_rows);
    fr_left_operand(&k, left);
    fr_batch_sizes(&k, &left.view);
    fr_kernel_int(&k, "K", p->depth);
    fr_kernel_int(&k, "DEPTH", p->depth);
    return k;
}

static fr_kernel begin_conv(fr_builder *b, const fr_node *n, const char *name) {
    const fr_window *window = &((const fr_conv_attrs *)n->attrs)->window;
    int64_t channels = fr_dim_value(fr_extent(n->in[1], -2));
    fr_kernel k = fr_kernel_begin(b, fr_format(b->arena, "%s_conv", name), &fr_template_conv_rows);
    fr_kernel_operand(&k, "X", n->in[0]);
    fr_conv_rows_parameters(&k, n->in[0], n->out[0], fr_conv_taps(n), window, channels, channels);
    return k;
}

static void add_weights(fr_kernel *k, const plan *p, const fr_balanced *w) {
    fr_builder *b = k->b;
    fr_val padded = FR_PACKING(
        b, fr_pad_axis(b, w->weights, 0, fr_int(b, 0), fr_int(b, p->terms - p->depth), 0));
    fr_kernel_operand(k, "Y", fr_pack_panels(b, pad_columns(b, padded, p), p->tiling.width));
    fr_kernel_operand(k, "TERM_SCALES", w->term_scales);
    fr_kernel_operand(k, "COLUMN_SCALES", pad_columns(b, w->column_scales, p));
}

static void add_sizes(const fr_lowering *l, fr_kernel *k, const plan *p) {
    fr_kernel_size(k, "M", p->size.rows);
    fr_kernel_int(k, "N", p->columns);
    fr_kernel_int(k, "TERMS", p->terms);
    fr_kernel_int(k, "PADDED_TERMS", p->padded_terms);
    fr_kernel_int(k, "PASS_TERMS", p->pass_terms);
    fr_kernel_int(k, "LEFT_ROW", p->left_row);
    fr_kernel_int(k, "ROWS", p->tiling.rows);
    fr_kernel_int(k, "VECTORS", p->tiling.vectors);
    fr_kernel_int(k, "BLOCK_ROWS", p->block_rows);
    k->attrs.flops = fr_product_flops(p->size);
    fr_add_spread_knob(l, k, k->attrs.flops);
}

static void add_shared_rows(fr_kernel *k, const plan *p) {
    enum { MAX_SHARED_ROWS = 2048 };
    fr_dim rows = fr_dim_min(p->size.rows, fr_int(k->b, MAX_SHARED_ROWS));
    fr_dim floats = fr_dim_muli(fr_dim_addi(rows, p->group_rows), p->left_row);
    fr_kernel_int(k, "MAX_SHARED_ROWS", MAX_SHARED_ROWS);
    fr_kernel_result(k, "SHARED_ROWS", (fr_type){FR_F32, FR_SHAPE(floats)});
}

/* Weights are read only here, and not for the cost, since that takes long. */
static void lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out,
                  const method *m) {
    plan p;
    fr_balanced w;
    if (!fr_balance(b, fr_merge_axes(b, n->in[1], 0, fr_rank(n->in[1]) - 1), &w)) {
        plain_strategy(n)->lower(l, b, n, out);
        return;
    }
    if (!make_plan(l, n, m, &p)) return;
    p.block_rows = fr_block_rows(l, (fr_tiling){(int)p.group_rows}, p.size);
    fr_kernel k =
        n->op == &fr_op_conv ? begin_conv(b, n, m->name) : begin_matmul(b, n, m->name, &p);
    fr_kernel_include(&k, &fr_template_balanced_rows);
    fr_kernel_include(&k, m->source);
    fr_kernel_include(&k, &fr_template_packed_product);
    add_weights(&k, &p, &w);
    m->add_parameters(l, &k, &p, &w);
    add_sizes(l, &k, &p);
    fr_kernel_stream(&k, n->out[0]->type, p.size.columns);
    add_shared_rows(&k, &p);
    out[0] = fr_kernel_end(&k);
}

#define STRATEGIES(m)                                                                              \
    static double m##_cost(const fr_lowering *l, const fr_node *n) { return cost(l, n, &(m)); }    \
    static void m##_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {    \
        lower(l, b, n, out, &(m));                                                                 \
    }                                                                                              \
    const fr_strategy fr_cpu_##m = {#m, &fr_op_matmul, m##_cost, m##_lower, .is_unlisted = true};  \
    const fr_strategy fr_cpu_##m##_conv = {#m "_conv", &fr_op_conv, m##_cost, m##_lower,           \
                                           .is_unlisted = true}

STRATEGIES(paired);
STRATEGIES(strassen);
