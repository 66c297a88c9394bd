/* Softmax and layer norm, which work a row at a time, and GELU, which the loop generator prints. */
#include "target/common/layers.h"
#include "target/gpu/strategies.h"

/* `lanes` threads share a row. Local memory has one float per thread for the reduction, and `kept`
 * more that cache the elements which the thread has read. */
static void add_grid(const fr_lowering *l, fr_kernel *k, fr_dim rows, fr_dim columns) {
    enum { ELEMENTS_PER_LANE = 4, KEPT_IF_LENGTH_UNKNOWN = 16 };
    int limit = l->device->max_threads;
    int lanes = fr_pow2_knob(l, "lanes",
                             fr_ceil_pow2(fr_gpu_guess(columns) / ELEMENTS_PER_LANE, limit), limit);
    int threads = lanes * fr_pow2_knob(l, "rows", fr_flat_threads(l) / lanes, limit / lanes);
    bool known = fr_dim_is_const(columns);
    int64_t per_lane =
        known ? fr_ceil_div_int(fr_dim_value(columns), lanes) : KEPT_IF_LENGTH_UNKNOWN;
    int kept = (int)fr_min_int(per_lane, fr_local_floats(l) / 2 / threads);
    fr_kernel_int(k, "LANES", lanes);
    fr_kernel_int(k, "KEPT", kept);
    fr_kernel_int(k, "ALL_KEPT", known && kept == per_lane);
    fr_kernel_grid(k, fr_dim_ceil_divi(rows, threads / lanes), threads, (kept + 1) * threads);
}

static fr_val row_kernel(const fr_lowering *l, fr_builder *b, const fr_node *n,
                         const fr_template *source) {
    fr_val x = n->in[0];
    fr_kernel k = fr_begin_row_kernel(b, n, &fr_template_gpu_rows);
    fr_kernel_include(&k, source);
    add_grid(l, &k, fr_shape_product(b->algebra, &x->type.shape, 0, fr_rank(x) - 1),
             fr_extent(x, -1));
    return fr_kernel_end(&k);
}

static void softmax_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    out[0] = row_kernel(l, b, n, &fr_template_gpu_softmax);
}

const fr_strategy fr_gpu_softmax = {"softmax", &fr_op_softmax, fr_softmax_cost, softmax_lower};

static void layer_norm_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    out[0] = row_kernel(l, b, n, &fr_template_gpu_layer_norm);
}

const fr_strategy fr_gpu_layer_norm = {"layer_norm", &fr_op_layer_norm, fr_float32_cost,
                                       layer_norm_lower};

const fr_strategy fr_gpu_gelu = {"gelu", &fr_op_gelu, fr_gelu_cost, NULL};
