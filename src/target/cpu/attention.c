/* Attention in one kernel, which reads queries, keys and values in place, through the views that
 * split the projections into heads. */
#include "base/integer.h"
#include "ops/addressing.h"
#include "ops/compose.h"
#include "target/common/layers.h"
#include "target/cpu/strategies.h"

/* Locates v with a contiguous last axis: in place if it has one, and otherwise in a copy. */
static fr_located locate_rows(fr_val v) {
    fr_located at = fr_locate(v);
    return fr_dim_is(at.view.strides.at[fr_rank(v) - 1], 1) ? at : fr_locate_within(v, v);
}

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

static void add_knobs(const fr_lowering *l, fr_kernel *k, const fr_node *n) {
    enum { DEFAULT_ROWS = 8, KEY_BLOCK = 128 };
    int tile_vectors = value_vectors(l, fr_dim_value(fr_extent(n->in[2], 3))),
        rows = l->target->lanes;
    while (rows > fr_max_tile_rows(l, tile_vectors)) rows /= 2;
    int64_t queries = fr_min_int(fr_dim_range(fr_extent(n->in[0], 2)).high,
                                 (int64_t)FR_MAX_VECTORS * l->target->lanes);
    int vectors = fr_size_knob(l, "vectors", 2, FR_INTS(1, 2, 3, 4),
                               fr_ceil_div_int(queries, l->target->lanes));
    int max_rows = fr_max_tile_rows(l, vectors);
    fr_kernel_int(k, "VECTORS", vectors);
    fr_kernel_int(k, "ROWS", fr_size_knob(l, "rows", DEFAULT_ROWS, FR_INTS(4, 6, 12), max_rows));
    fr_kernel_int(k, "VALUE_VECTORS", tile_vectors);
    fr_kernel_int(k, "VALUE_ROWS", rows);
    fr_kernel_int(k, "KEY_BLOCK",
                  fr_size_knob(l, "key_block", KEY_BLOCK, FR_INTS(32, 64, 256, 512),
                               fr_dim_range(fr_extent(n->in[1], 2)).high));
    fr_add_tile_unroll_knob(l, k);
}

static double attention_cost(const fr_lowering *l, const fr_node *n) {
    fr_dim width = fr_extent(n->in[2], 3);
    bool fits =
        fr_dtype_of(n->in[0]) == FR_F32 && fr_dim_is_const(width) && fr_dim_value(width) > 0;
    return fits ? 0 : FR_DOES_NOT_APPLY;
}

static void attention_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val q = n->in[0], keys = n->in[1], values = n->in[2], bias = n->n_in > 3 ? n->in[3] : NULL;
    fr_dim width = fr_extent(values, 3);
    fr_dim padding =
        fr_int(b, fr_round_up_int(fr_dim_value(width), l->target->lanes) - fr_dim_value(width));
    values = fr_pad_axis(b, values, 3, fr_int(b, 0), padding, 0);
    if (fr_failed(b)) return;

    fr_kernel k = fr_kernel_begin(b, "attention", &fr_template_attention);
    fr_attention_operand(&k, "Q", fr_locate(q));
    fr_attention_operand(&k, "K", fr_locate(keys));
    fr_attention_operand(&k, "V", locate_rows(values));
    fr_attention_operand(&k, "BIAS", bias ? locate_bias(b, n) : fr_locate(q));
    add_knobs(l, &k, n);
    fr_add_spread_knob(l, &k, fr_dim_mul(fr_elements(b, q), fr_dim_muli(fr_extent(keys, 2), 4)));
    out[0] = fr_end_attention(&k, n);
}

const fr_strategy fr_cpu_attention = {"attention", &fr_op_attention, attention_cost,
                                      attention_lower};
