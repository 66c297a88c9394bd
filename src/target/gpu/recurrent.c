/* Recurrent layers: one matmul for the inputs of all time steps, then one launch that runs the
 * steps. In that launch a single compute unit reads all of R in each step. So a large layer is left
 * to the expansion, whose launches use the whole device. */
#include "ops/compose.h"
#include "target/common/cells.h"
#include "target/gpu/strategies.h"

enum { MAX_WEIGHTS = 1 << 18, MAX_SLICES = 16 };

/* The most slices whose partial sums fit in local memory beside the two state vectors. */
static int max_slices(const fr_lowering *l, fr_val r) {
    int64_t hidden = fr_dim_value(fr_extent(r, 1)), width = fr_dim_value(fr_extent(r, 2));
    return (int)fr_min_int((fr_local_floats(l) - 2 * hidden) / width, MAX_SLICES);
}

static double recurrent_cost(const fr_lowering *l, const fr_node *n) {
    fr_val r = n->in[FR_RECURRENT_R];
    bool fits = fr_recurrent_cost(l, n) >= 0 && fr_guess_product(r, 1, 3) <= MAX_WEIGHTS &&
                max_slices(l, r) > 0;
    return fits ? 0 : FR_DOES_NOT_APPLY;
}

/* x W + bias for both directions, as [steps, batch, directions * gates * hidden]. */
static fr_val input_sums(fr_builder *b, const fr_node *n) {
    fr_val w = fr_merge_axes(b, fr_move_axis(b, n->in[FR_RECURRENT_W], 0, 1), 1, 3);
    fr_val sums = fr_matmul(b, n->in[FR_RECURRENT_X], w), bias = n->in[FR_RECURRENT_BIAS];
    return bias ? fr_add(b, sums, fr_flattened(b, bias)) : sums;
}

static void add_grid(const fr_lowering *l, fr_kernel *k, fr_val r, fr_dim groups) {
    enum { MIN_TERMS = 8 };
    int hidden = (int)fr_dim_value(fr_extent(r, 1)), width = (int)fr_dim_value(fr_extent(r, 2));
    int run = hidden % 4 ? 1 : 4, runs = width / run, limit = l->device->max_threads;
    int slices = fr_ceil_pow2((double)hidden / MIN_TERMS, limit / runs);
    slices = fr_pow2_knob(l, "slices", slices, max_slices(l, r));
    fr_kernel_int(k, "HIDDEN", hidden);
    fr_kernel_int(k, "RUN", run);
    fr_kernel_int(k, "SLICES", slices);
    fr_kernel_grid(k, groups, fr_pow2_knob(l, "threads", fr_ceil_pow2(slices * runs, limit), limit),
                   2 * hidden + slices * width);
}

static void recurrent_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val y = n->out[0], r = n->in[FR_RECURRENT_R];
    fr_kernel k = fr_kernel_begin(b, "recurrent", &fr_template_gpu_recurrent);
    fr_kernel_operand(&k, "INPUT_SUMS", input_sums(b, n));
    fr_kernel_operand(&k, "WEIGHTS", r);
    fr_kernel_operand(&k, "RESET_BIAS", n->in[FR_RECURRENT_RESET_BIAS]);
    fr_state_operands(&k, n);
    fr_cell_parameters(&k, n->attrs);
    fr_kernel_size(&k, "STEPS", fr_extent(y, 0));
    fr_kernel_size(&k, "BATCH", fr_extent(y, 1));
    fr_kernel_size(&k, "DIRECTIONS", fr_extent(y, 2));
    add_grid(l, &k, r, fr_dim_mul(fr_extent(y, 1), fr_extent(y, 2)));
    k.attrs.flops = fr_dim_mul(fr_elements(b, y), fr_dim_muli(fr_extent(r, 2), 2));
    fr_kernel_stream(&k, y->type, fr_extent(y, -1));
    fr_final_states(&k, n);
    const fr_node *steps = fr_kernel_add(&k);
    for (int i = 0; i < n->n_out; i++) out[i] = fr_result(b, steps, i);
}

const fr_strategy fr_gpu_recurrent = {"recurrent", &fr_op_recurrent, recurrent_cost,
                                      recurrent_lower};
