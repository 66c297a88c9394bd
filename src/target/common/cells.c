#include "target/common/cells.h"

#include "ops/addressing.h"

/* The C expression, in `x`, of an activation that is_supported. */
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

static bool is_supported(fr_activation f) {
    return f.kind == FR_SIGMOID || f.kind == FR_TANH || f.kind == FR_RELU ||
           f.kind == FR_HARD_SIGMOID;
}

double fr_recurrent_cost(const fr_lowering *l, const fr_node *n) {
    const fr_recurrent_attrs *attrs = n->attrs;
    bool supported = !(attrs->clip > 0) && !attrs->coupled_gates &&
                     !n->in[FR_RECURRENT_PEEPHOLES] && !n->in[FR_RECURRENT_PROJECTION] &&
                     is_supported(attrs->f) && is_supported(attrs->g) && is_supported(attrs->h);
    /* A kernel whose first result is known to be empty is never called, and so would not write the
     * final states. */
    bool has_usable_sizes = fr_static_elements(&n->in[FR_RECURRENT_R]->type.shape) > 0 &&
                            fr_shape_is_static(&n->in[FR_RECURRENT_W]->type.shape) &&
                            !fr_dim_is(fr_extent(n->out[0], 0), 0) &&
                            !fr_dim_is(fr_extent(n->out[0], 1), 0);
    return supported && has_usable_sizes && fr_dtype_of(n->out[0]) == FR_F32 ? 0
                                                                             : FR_DOES_NOT_APPLY;
}

/* The state is read in place through its strides, since it is often a slice or a broadcast zero. */
static void add_initial_state(fr_kernel *k, const char *name, fr_val given, const fr_type *type) {
    static const char *const axes[] = {"DIRECTION", "BATCH", "UNIT"};
    fr_builder *b = k->b;
    fr_val zero = fr_scalar(b, FR_F32, 0);
    fr_dim none = fr_int(b, 0);
    fr_located at = {zero, {type->shape, FR_SHAPE(none, none, none), none}};
    if (given) at = fr_locate(given);
    fr_kernel_operand(k, name, at.base);
    fr_kernel_size(k, fr_format(b->arena, "%s_OFFSET", name), at.view.offset);
    for (int axis = 0; axis < FR_COUNT(axes); axis++)
        fr_kernel_size(k, fr_format(b->arena, "%s_%s_STEP", name, axes[axis]),
                       at.view.strides.at[axis]);
}

void fr_state_operands(fr_kernel *k, const fr_node *n) {
    fr_kernel_int(k, "HAS_RESET_BIAS", n->in[FR_RECURRENT_RESET_BIAS] != NULL);
    fr_kernel_operand(k, "LENGTHS", n->in[FR_RECURRENT_LENGTHS]);
    fr_kernel_int(k, "HAS_LENGTHS", n->in[FR_RECURRENT_LENGTHS] != NULL);
    add_initial_state(k, "INITIAL_H", n->in[FR_RECURRENT_H], &n->out[1]->type);
    add_initial_state(k, "INITIAL_C", n->in[FR_RECURRENT_C], &n->out[1]->type);
}

void fr_final_states(fr_kernel *k, const fr_node *n) {
    fr_kernel_result(k, "FINAL_H", n->out[1]->type);
    if (n->n_out > 2) fr_kernel_result(k, "FINAL_C", n->out[2]->type);
}

void fr_cell_parameters(fr_kernel *k, const fr_recurrent_attrs *attrs) {
    fr_kernel_int(k, "GATES", fr_gate_count(attrs->cell));
    fr_kernel_define(k, "LSTM", attrs->cell == FR_LSTM ? "1" : "0");
    fr_kernel_int(k, "BACKWARD", attrs->direction == FR_BACKWARD);
    fr_kernel_int(k, "LINEAR_BEFORE_RESET", attrs->linear_before_reset);
    fr_kernel_macro(k, "F", "(x)", activation_text(k->b->arena, attrs->f));
    fr_kernel_macro(k, "G", "(x)", activation_text(k->b->arena, attrs->g));
    fr_kernel_macro(k, "H", "(x)", activation_text(k->b->arena, attrs->h));
}
