/* Attention in one kernel, which reads queries, keys and values in place, through the views that
 * split the projections into heads. */
#include "base/integer.h"
#include "ops/addressing.h"
#include "ops/compose.h"
#include "target/common/layers.h"
#include "target/cpu/strategies.h"

/* Locates the bias as [batch, heads, keys, queries], since the kernel lays queries across the
 * lanes. That may take a transposed copy; but all layers usually share one mask, and then they
 * share the copy too. */
static fr_located locate_bias(fr_builder *b, const fr_node *n) {
    fr_val q = n->in[0], transposed = fr_move_axis(b, n->in[3], 3, 2);
    fr_shape shape =
        FR_SHAPE(fr_extent(q, 0), fr_extent(q, 1), fr_extent(n->in[1], 2), fr_extent(q, 2));
    fr_val broadcast = fr_broadcast(b, transposed, shape);
    if (fr_failed(b)) return fr_locate(q);
    fr_located at = fr_locate(broadcast);
    fr_range step = fr_dim_range(at.view.strides.at[3]);
    return step.low >= 0 && step.high <= 1 ? at : fr_locate_within(broadcast, transposed);
}

/* The width in vectors of the tile that multiplies by the values. It must divide a row of values.
 * The default is the widest that leaves registers for enough rows. */
static int value_vectors(const fr_lowering *l, int64_t width) {
    fr_ints choices = {0};
    int preferred = 1;
    for (int vectors = 1; vectors <= FR_MAX_VECTORS; vectors++) {
        if (fr_ceil_div_int(width, l->target->lanes) % vectors != 0) continue;
        choices.at[choices.count++] = vectors;
        if (l->target->registers > 16 || vectors <= 2) preferred = vectors;
    }
    return fr_knob(l, "value_vectors", preferred, choices);
}

/* Returns the width in vectors of the tile that multiplies by the values. */
static int add_knobs(const fr_lowering *l, fr_kernel *k, const fr_node *n) {
    enum { DEFAULT_ROWS = 8, KEY_BLOCK = 128 };
    int tile_vectors = value_vectors(l, fr_dim_value(fr_extent(n->in[2], 3)));
    int64_t queries = fr_min_int(fr_dim_range(fr_extent(n->in[0], 2)).high,
                                 (int64_t)FR_MAX_VECTORS * l->target->lanes);
    int vectors = fr_size_knob(l, "vectors", 3, FR_INTS(1, 2, 3, 4),
                               fr_ceil_div_int(queries, l->target->lanes));
    int max_rows = fr_max_tile_rows(l, vectors), rows = fr_max_tile_rows(l, tile_vectors);
    while (vectors * l->target->lanes % rows != 0) rows--;
    fr_kernel_int(k, "VECTORS", vectors);
    fr_kernel_int(k, "ROWS", fr_size_knob(l, "rows", DEFAULT_ROWS, FR_INTS(4, 6, 12), max_rows));
    fr_kernel_int(k, "VALUE_VECTORS", tile_vectors);
    fr_kernel_int(k, "VALUE_ROWS", rows);
    fr_kernel_int(k, "KEY_BLOCK",
                  fr_size_knob(l, "key_block", KEY_BLOCK, FR_INTS(32, 64, 256, 512),
                               fr_dim_range(fr_extent(n->in[1], 2)).high));
    fr_add_tile_unroll_knob(l, k);
    return tile_vectors;
}

static double attention_cost(const fr_lowering *l, const fr_node *n) {
    fr_dim width = fr_extent(n->in[2], 3);
    bool fits =
        fr_dtype_of(n->in[0]) == FR_F32 && fr_dim_is_const(width) && fr_dim_value(width) > 0;
    return fits ? 0 : FR_DOES_NOT_APPLY;
}

/* The float16 cache that `v` widens, if its rows are whole vectors and contiguous; or NULL. */
static fr_val half_cache(const fr_lowering *l, fr_val v) {
    const fr_node *cast = fr_producer(v, &fr_op_cast);
    if (!cast || fr_dtype_of(cast->in[0]) != FR_F16) return NULL;
    fr_dim width = fr_extent(v, 3);
    bool is_whole = fr_dim_is_const(width) && fr_dim_value(width) % l->target->lanes == 0;
    return is_whole && fr_dim_is(fr_locate(cast->in[0]).view.strides.at[3], 1) ? cast->in[0] : NULL;
}

/* Between the other heads', a head's long keys and values would take many pages and few sets of the
 * cache. So they are copied together first, if enough queries read them. */
static bool is_long(fr_val v) {
    enum { MANY_TOKENS = 512 };
    return fr_dim_range(fr_extent(v, 2)).low >= MANY_TOKENS;
}

static int few_queries(const fr_lowering *l) { return l->target->lanes / 4; }

/* Whether a run may have few queries for many keys, as with a cache or an encoder's output. */
static bool may_decode(const fr_lowering *l, const fr_node *n, fr_located keys) {
    fr_val q = n->in[0];
    fr_dim group = fr_dim_div(fr_extent(q, 1), fr_extent(n->in[1], 1));
    return fr_dim_range(fr_extent(q, 2)).low <= few_queries(l) &&
           fr_dim_equal(fr_extent(q, 2), fr_extent(n->in[1], 2)) != FR_YES &&
           fr_dim_is_const(group) && fr_dim_value(group) > 0 && fr_dim_is_const(fr_extent(q, 3)) &&
           fr_dim_is(keys.view.strides.at[3], 1) && fr_dim_is(fr_locate(q).view.strides.at[3], 1);
}

/* Adds the parameters of kernels/attention_decode.c, and returns the floats in its PARTIALS. */
static fr_dim add_decoding(const fr_lowering *l, fr_kernel *k, const fr_node *n, int vectors) {
    enum { CHUNK = 128, MAX_SHARING = 8 };
    fr_val q = n->in[0], keys = n->in[1];
    int64_t group = fr_dim_value(fr_dim_div(fr_extent(q, 1), fr_extent(keys, 1)));
    int64_t sharing = fr_min_int(fr_max_tile_rows(l, vectors), MAX_SHARING),
            lanes = l->target->lanes;
    while (group % sharing != 0) sharing--;
    fr_kernel_int(k, "FEW_QUERIES", few_queries(l));
    fr_kernel_define(k, "SHARING", fr_format(k->b->arena, "%d", (int)sharing));
    fr_kernel_define(k, "CHUNK", fr_format(k->b->arena, "%d", CHUNK));
    fr_dim rows = fr_dim_mul(fr_dim_mul(fr_extent(q, 0), fr_extent(q, 1)),
                             fr_dim_min(fr_extent(q, 2), fr_int(k->b, few_queries(l))));
    int64_t row = fr_round_up_int(fr_dim_value(fr_extent(n->in[2], 3)), lanes) + lanes;
    return fr_dim_muli(fr_dim_mul(rows, fr_dim_ceil_divi(fr_extent(keys, 2), CHUNK)), row);
}

static void add_extras(fr_kernel *k, const fr_node *n) {
    const fr_attention_attrs *attrs = n->attrs;
    fr_attention_extras extras = fr_extras_of(n);
    fr_attention_operand(k, "BIAS", extras.bias ? locate_bias(k->b, n) : fr_locate(n->in[0]));
    fr_kernel_operand(k, "OFFSETS", extras.offsets);
    fr_kernel_operand(k, "SINKS", extras.sinks);
    fr_kernel_int(k, "HAS_OFFSETS", extras.offsets != NULL);
    fr_kernel_int(k, "HAS_SINKS", extras.sinks != NULL);
    fr_kernel_int(k, "WINDOW", attrs->window);
    fr_kernel_float(k, "SOFTCAP", attrs->softcap);
}

static void attention_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val q = n->in[0], keys = half_cache(l, n->in[1]), values = half_cache(l, n->in[2]);
    bool is_half = keys && values;
    if (!is_half) {
        int64_t width = fr_dim_value(fr_extent(n->in[2], 3));
        keys = n->in[1];
        values = fr_pad_axis(b, n->in[2], 3, fr_int(b, 0),
                             fr_int(b, fr_round_up_int(width, l->target->lanes) - width), 0);
    }
    if (fr_failed(b)) return;

    bool decodes = may_decode(l, n, fr_locate(keys));
    fr_kernel k = fr_kernel_begin(b, "attention", &fr_template_attention_keys);
    if (decodes) fr_kernel_include(&k, &fr_template_attention_decode);
    fr_kernel_include(&k, &fr_template_attention);
    fr_attention_operand(&k, "Q", fr_locate(q));
    bool copies = !is_half && !decodes && is_long(q) && is_long(keys);
    fr_attention_operand(&k, "K", copies ? fr_locate_within(keys, keys) : fr_locate(keys));
    fr_attention_operand(&k, "V",
                         copies ? fr_locate_within(values, values) : fr_locate_rows(values));
    fr_kernel_int(&k, "HALF_CACHE", is_half);
    fr_kernel_open(&k,
                   "BATCHES QUERIES KEYS Q_OFFSET Q_BATCH_STEP Q_ROW_STEP K_OFFSET K_BATCH_STEP "
                   "K_ROW_STEP V_OFFSET V_BATCH_STEP BIAS_OFFSET BIAS_BATCH_STEP");
    add_extras(&k, n);
    int vectors = add_knobs(l, &k, n);
    fr_add_spread_knob(l, &k, fr_dim_mul(fr_elements(b, q), fr_dim_muli(fr_extent(keys, 2), 4)));
    out[0] = fr_end_attention(&k, n, decodes ? add_decoding(l, &k, n, vectors) : NULL);
}

const fr_strategy fr_cpu_attention = {"attention", &fr_op_attention, attention_cost,
                                      attention_lower};
