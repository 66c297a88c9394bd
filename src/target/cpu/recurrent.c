/* Recurrent layers: one matmul for the inputs of all steps, then a kernel that takes the steps.
 * Peepholes, projections, clipping, coupled gates and rare activations are left to the expansion.
 */
#include "ops/recurrent.h"

#include <math.h>

#include "base/integer.h"
#include "ops/addressing.h"
#include "ops/compose.h"
#include "target/cpu/strategies.h"

/* How the hidden units are cut: into `groups`, each of `vectors` for every gate. */
typedef struct grouping {
    int64_t hidden, groups, vectors, lanes;
} grouping;

/* In terms of `x`, for one that is usual. */
static const char *activation_text(fr_arena *arena, fr_activation f) {
    switch (f.kind) {
    case FR_SIGMOID: return "fr_sigmoid(x)";
    case FR_TANH: return "fr_tanh(x)";
    case FR_RELU: return "fr_at_least(x, fr_splat(0))";
    default:
        return fr_format(arena, "fr_at_most(fr_at_least((x) * %s + %s, fr_splat(0)), fr_splat(1))",
                         fr_c_float(arena, FR_F32, f.alpha), fr_c_float(arena, FR_F32, f.beta));
    }
}

static bool is_usual(fr_activation f) {
    return f.kind == FR_SIGMOID || f.kind == FR_TANH || f.kind == FR_RELU ||
           f.kind == FR_HARD_SIGMOID;
}

static double recurrent_cost(const fr_target *t, const fr_node *n) {
    const fr_recurrent_attrs *attrs = n->attrs;
    bool plain = !(attrs->clip > 0) && !attrs->coupled_gates && !n->in[FR_RECURRENT_PEEPHOLES] &&
                 !n->in[FR_RECURRENT_PROJECTION] && is_usual(attrs->f) && is_usual(attrs->g) &&
                 is_usual(attrs->h);
    /* A kernel whose first result is known to be empty is never called. */
    bool sized = fr_static_elements(&n->in[FR_RECURRENT_R]->type.shape) > 0 &&
                 fr_shape_is_static(&n->in[FR_RECURRENT_W]->type.shape) &&
                 !fr_dim_is(fr_extent(n->out[0], 0), 0) && !fr_dim_is(fr_extent(n->out[0], 1), 0);
    return plain && sized && fr_dtype_of(n->out[0]) == FR_F32 ? 0 : FR_DOES_NOT_APPLY;
}

/* A single row needs eight sums to hide the multiplier's latency, and twelve fit in any registers.
 * But the last group's padding is wasted. */
static grouping choose_grouping(const fr_target *t, int64_t hidden, int gates) {
    enum { MOST_SUMS = 12, ENOUGH_SUMS = 8 };
    grouping best = {0};
    double least = INFINITY;
    for (int64_t vectors = MOST_SUMS / gates; vectors > 0; vectors--) {
        int64_t groups = fr_ceil_div_int(hidden, vectors * t->lanes), sums = vectors * gates;
        double cost = (double)(groups * (fr_max_int(sums, 4) * 4 + fr_max_int(sums, ENOUGH_SUMS)));
        if (vectors > fr_ceil_div_int(hidden, t->lanes) || cost >= least) continue;
        least = cost;
        best = (grouping){hidden, groups, vectors, t->lanes};
    }
    return best;
}

/* [..., gates * hidden] as [..., groups * gates * units], with zeros for the units that are added.
 */
static fr_val in_groups(fr_builder *b, fr_val x, grouping g) {
    int last = fr_rank(x) - 1;
    int64_t units = g.vectors * g.lanes;
    fr_dim gates = fr_dim_divi(fr_extent(x, last), g.hidden);
    x = fr_split_axis(b, x, last, FR_SHAPE(gates, fr_int(b, g.hidden)));
    return fr_merge_axes(b, fr_pack_panels(b, x, (int)units), last, last + 3);
}

/* x W + bias for both directions, as [steps, batch, directions * groups * gates * units]. */
static fr_val input_sums(fr_builder *b, const fr_node *n, grouping g) {
    fr_val w = fr_move_axis(b, in_groups(b, n->in[FR_RECURRENT_W], g), 0, 1);
    fr_val sums = fr_matmul(b, n->in[FR_RECURRENT_X], fr_merge_axes(b, w, 1, 3));
    fr_val bias = n->in[FR_RECURRENT_BIAS];
    return bias ? fr_add(b, sums, fr_merge_axes(b, in_groups(b, bias, g), 0, 2)) : sums;
}

/* Read where it lies, since it is often a slice or a broadcast zero. */
static void add_first_state(fr_kernel *k, char name, fr_val given, const fr_type *type) {
    fr_builder *b = k->b;
    fr_val zero = fr_scalar(b, FR_F32, 0);
    fr_dim none = fr_int(b, 0);
    fr_located at = {zero, {type->shape, FR_SHAPE(none, none, none), none}};
    if (given) at = fr_locate(given);
    fr_kernel_operand(k, at.base);
    fr_kernel_size(k, fr_format(b->arena, "%c_START", name), at.view.offset);
    for (int axis = 0; axis < 3; axis++)
        fr_kernel_size(k, fr_format(b->arena, "%c_STEP_%d", name, axis), at.view.strides.at[axis]);
}

static void add_operands(fr_kernel *k, const fr_node *n, grouping g) {
    fr_builder *b = k->b;
    const fr_recurrent_attrs *attrs = n->attrs;
    fr_val reset_bias = n->in[FR_RECURRENT_RESET_BIAS];
    fr_kernel_operand(k, input_sums(b, n, g));
    int width = fr_gate_count(attrs->cell) * (int)(g.vectors * g.lanes);
    fr_kernel_operand(k, fr_pack_panels(b, in_groups(b, n->in[FR_RECURRENT_R], g), width));
    fr_kernel_operand(k, reset_bias ? in_groups(b, reset_bias, g) : NULL);
    fr_kernel_int(k, "HAS_RESET_BIAS", reset_bias != NULL);
    fr_kernel_operand(k, n->in[FR_RECURRENT_LENGTHS]);
    fr_kernel_int(k, "HAS_LENGTHS", n->in[FR_RECURRENT_LENGTHS] != NULL);
    add_first_state(k, 'H', n->in[FR_RECURRENT_H], &n->out[1]->type);
    add_first_state(k, 'C', n->in[FR_RECURRENT_C], &n->out[1]->type);
    fr_kernel_define(k, "LSTM", attrs->cell == FR_LSTM ? "1" : "0");
}

static void add_cell(fr_kernel *k, const fr_recurrent_attrs *attrs) {
    fr_kernel_int(k, "GATES", fr_gate_count(attrs->cell));
    fr_kernel_int(k, "BACKWARD", attrs->direction == FR_BACKWARD);
    fr_kernel_int(k, "LINEAR_BEFORE_RESET", attrs->linear_before_reset);
    fr_kernel_define(k, "F(x)", activation_text(k->b->arena, attrs->f));
    fr_kernel_define(k, "G(x)", activation_text(k->b->arena, attrs->g));
    fr_kernel_define(k, "H(x)", activation_text(k->b->arena, attrs->h));
}

static void add_tiling(const fr_target *t, fr_kernel *k, fr_dim batch, grouping g, int gates) {
    int64_t rows = fr_guess_rows(batch);
    fr_tiling tiling = fr_choose_tiling(t, rows, gates * g.vectors * g.lanes, true);
    fr_kernel_int(k, "HIDDEN", g.hidden);
    fr_kernel_int(k, "GROUPS", g.groups);
    fr_kernel_int(k, "GROUP", g.vectors);
    fr_kernel_int(k, "ROWS", fr_min_int(tiling.rows, rows));
    fr_kernel_int(k, "VECTORS", tiling.vectors);
}

static void recurrent_lower(const fr_target *t, fr_builder *b, const fr_node *n, fr_val *out) {
    enum { PLANES = 4 };
    const fr_recurrent_attrs *attrs = n->attrs;
    fr_val y = n->out[0];
    int gates = fr_gate_count(attrs->cell);
    grouping g = choose_grouping(t, fr_dim_value(fr_extent(n->in[FR_RECURRENT_R], 1)), gates);
    fr_dim batch = fr_extent(y, 1), directions = fr_extent(y, 2);

    fr_kernel k = fr_kernel_begin(b, "recurrent", fr_src_recurrent_c);
    add_operands(&k, n, g);
    add_cell(&k, attrs);
    add_tiling(t, &k, batch, g, gates);
    fr_kernel_size(&k, "STEPS", fr_extent(y, 0));
    fr_kernel_size(&k, "BATCH", batch);
    fr_kernel_size(&k, "DIRECTIONS", directions);
    k.attrs.flops = fr_dim_muli(fr_elements(b, y), g.hidden * gates * 2);
    fr_kernel_stream(&k, y->type, fr_extent(y, -1));
    fr_kernel_result(&k, (fr_type){FR_F32, FR_SHAPE(fr_int(b, PLANES), directions, batch,
                                                    fr_int(b, g.groups * g.vectors * g.lanes))});
    for (int i = 1; i < n->n_out; i++) fr_kernel_result(&k, n->out[i]->type);
    const fr_node *steps = fr_kernel_add(&k);
    for (int i = 0; i < n->n_out; i++) out[i] = fr_result(b, steps, i ? i + 1 : 0);
}

const fr_strategy fr_cpu_recurrent = {"recurrent", &fr_op_recurrent, recurrent_cost,
                                      recurrent_lower};
