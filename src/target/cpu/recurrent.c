/* Recurrent layers: one matmul for the inputs of all time steps, then a kernel that runs the steps.
 * Peepholes, projections, clipping, coupled gates and rare activations are left to the
 * expansion. */
#include "ops/recurrent.h"

#include <math.h>

#include "base/integer.h"
#include "ops/addressing.h"
#include "ops/compose.h"
#include "target/common/cells.h"
#include "target/cpu/strategies.h"

/* The hidden units are divided into `groups`. A group has `vectors` vectors of units for each
 * gate. */
typedef struct grouping {
    int64_t hidden, groups, vectors, lanes;
} grouping;

/* With a batch of one, a group needs eight independent sums to hide the multiply-add latency, and
 * twelve fit in the registers of any target. Against that, a wider group wastes more on padding the
 * last one. */
static grouping choose_grouping(const fr_lowering *l, int64_t hidden, int gates) {
    enum { MAX_SUMS = 12, ENOUGH_SUMS = 8 };
    int max_vectors = (int)fr_min_int(MAX_SUMS / gates, fr_ceil_div_int(hidden, l->target->lanes));
    int64_t best = 0;
    double best_cost = INFINITY;
    for (int64_t vectors = max_vectors; vectors > 0; vectors--) {
        int64_t groups = fr_ceil_div_int(hidden, vectors * l->target->lanes),
                sums = vectors * gates;
        double cost = (double)(groups * (fr_max_int(sums, 4) * 4 + fr_max_int(sums, ENOUGH_SUMS)));
        if (cost >= best_cost) continue;
        best_cost = cost;
        best = vectors;
    }
    best = fr_knob_between(l, "group", best, 1, max_vectors);
    return (grouping){hidden, fr_ceil_div_int(hidden, best * l->target->lanes), best,
                      l->target->lanes};
}

/* Rearranges [..., gates * hidden] as [..., groups * gates * units], padding the last group with
 * zeros. */
static fr_val regroup_units(fr_builder *b, fr_val x, grouping g) {
    int last = fr_rank(x) - 1;
    int64_t units = g.vectors * g.lanes;
    fr_dim gates = fr_dim_divi(fr_extent(x, last), g.hidden);
    x = fr_split_axis(b, x, last, FR_SHAPE(gates, fr_int(b, g.hidden)));
    return fr_merge_axes(b, fr_pack_panels(b, x, (int)units), last, last + 3);
}

/* x W + bias for both directions, as [steps, batch, directions * groups * gates * units]. */
static fr_val input_sums(fr_builder *b, const fr_node *n, grouping g) {
    fr_val w = fr_move_axis(b, regroup_units(b, n->in[FR_RECURRENT_W], g), 0, 1);
    fr_val sums = fr_matmul(b, n->in[FR_RECURRENT_X], fr_merge_axes(b, w, 1, 3));
    fr_val bias = n->in[FR_RECURRENT_BIAS];
    return bias ? fr_add(b, sums, fr_merge_axes(b, regroup_units(b, bias, g), 0, 2)) : sums;
}

static void add_operands(fr_kernel *k, const fr_node *n, grouping g) {
    fr_builder *b = k->b;
    const fr_recurrent_attrs *attrs = n->attrs;
    fr_val reset_bias = n->in[FR_RECURRENT_RESET_BIAS];
    fr_kernel_operand(k, "INPUT_SUMS", input_sums(b, n, g));
    int width = fr_gate_count(attrs->cell) * (int)(g.vectors * g.lanes);
    fr_kernel_operand(k, "WEIGHTS",
                      fr_pack_panels(b, regroup_units(b, n->in[FR_RECURRENT_R], g), width));
    fr_kernel_operand(k, "RESET_BIAS", reset_bias ? regroup_units(b, reset_bias, g) : NULL);
    fr_state_operands(k, n);
}

static void add_tiling(const fr_lowering *l, fr_kernel *k, fr_dim batch, grouping g, int gates) {
    int64_t rows = fr_guess_rows(batch);
    /* A single row is multiplied by a whole group at once, so its tile has nothing to tune. */
    fr_lowering tile_context = rows == 1 ? fr_without_knobs(l) : *l;
    fr_tiling tiling =
        fr_choose_tiling(&tile_context, FR_F32, rows, gates * g.vectors * g.lanes, true);
    fr_kernel_int(k, "HIDDEN", g.hidden);
    fr_kernel_int(k, "GROUPS", g.groups);
    fr_kernel_int(k, "GROUP_VECTORS", g.vectors);
    fr_kernel_int(k, "ROWS", fr_min_int(tiling.rows, rows));
    fr_kernel_int(k, "VECTORS", tiling.vectors);
    fr_kernel_int(k, "SPLIT", fr_split_knob(l));
    fr_kernel_int(k, "PREFETCH_DISTANCE", FR_KNOB(l, "ahead", 0, 2, 4, 8, 16));
    fr_add_unroll_knob(l, k, 2, FR_INTS(1, 4));
}

static void recurrent_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    enum { STATE_PLANES = 4 };
    const fr_recurrent_attrs *attrs = n->attrs;
    fr_val y = n->out[0];
    int gates = fr_gate_count(attrs->cell);
    grouping g = choose_grouping(l, fr_dim_value(fr_extent(n->in[FR_RECURRENT_R], 1)), gates);
    fr_dim batch = fr_extent(y, 1), directions = fr_extent(y, 2);

    fr_kernel k = fr_kernel_begin(b, "recurrent", &fr_template_recurrent);
    add_operands(&k, n, g);
    fr_cell_parameters(&k, attrs);
    add_tiling(l, &k, batch, g, gates);
    fr_kernel_size(&k, "STEPS", fr_extent(y, 0));
    fr_kernel_size(&k, "BATCH", batch);
    fr_kernel_size(&k, "DIRECTIONS", directions);
    k.attrs.flops = fr_dim_muli(fr_elements(b, y), g.hidden * gates * 2);
    fr_add_spread_knob(l, &k, k.attrs.flops);
    fr_kernel_stream(&k, y->type, fr_extent(y, -1));
    fr_kernel_result(&k, "STATES",
                     (fr_type){FR_F32, FR_SHAPE(fr_int(b, STATE_PLANES), directions, batch,
                                                fr_int(b, g.groups * g.vectors * g.lanes))});
    fr_final_states(&k, n);
    const fr_node *steps = fr_kernel_add(&k);
    for (int i = 0; i < n->n_out; i++) out[i] = fr_result(b, steps, i ? i + 1 : 0);
}

/* Weights that are not constant are regrouped in each run, which one or two steps do not repay. The
 * expansion reads them where they lie. */
static double recurrent_cost(const fr_lowering *l, const fr_node *n) {
    enum { FEW_STEPS = 2 };
    bool brief = fr_dim_range(fr_extent(n->out[0], 0)).high <= FEW_STEPS;
    return brief && !n->in[FR_RECURRENT_R]->constant ? FR_DOES_NOT_APPLY : fr_recurrent_cost(l, n);
}

const fr_strategy fr_cpu_recurrent = {"recurrent", &fr_op_recurrent, recurrent_cost,
                                      recurrent_lower};
