/* Layers that work on one row, or one element, at a time. */
#include "target/common/layers.h"
#include "target/gpu/strategies.h"

/* A thread keeps its elements in local memory, of which the first row is for combining. */
static void add_grid(const fr_lowering *l, fr_kernel *k, fr_dim rows, fr_dim columns) {
    enum { ELEMENTS_A_LANE = 4, KEPT_OF_UNKNOWN_ROWS = 16 };
    int most = l->target->device->max_threads;
    int lanes = fr_power_knob(l, "lanes",
                              fr_power_for(fr_gpu_guess(columns) / ELEMENTS_A_LANE, most), most);
    int threads = lanes * fr_power_knob(l, "rows", fr_flat_threads(l) / lanes, most / lanes);
    bool known = fr_dim_is_const(columns);
    int64_t all = known ? fr_ceil_div_int(fr_dim_value(columns), lanes) : KEPT_OF_UNKNOWN_ROWS;
    int kept = (int)fr_min_int(all, fr_local_floats(l) / 2 / threads);
    fr_kernel_int(k, "LANES", lanes);
    fr_kernel_int(k, "KEPT", kept);
    fr_kernel_int(k, "ALL_KEPT", known && kept == all);
    fr_kernel_grid(k, fr_dim_ceil_divi(rows, threads / lanes), threads, (kept + 1) * threads);
}

static fr_val along_rows(const fr_lowering *l, fr_builder *b, const fr_node *n,
                         const fr_template *source) {
    fr_val x = n->in[0];
    fr_kernel k = fr_begin_rows(b, n, &fr_template_gpu_rows);
    fr_kernel_include(&k, source);
    add_grid(l, &k, fr_shape_product(b->algebra, &x->type.shape, 0, fr_rank(x) - 1),
             fr_extent(x, -1));
    return fr_kernel_end(&k);
}

static void softmax_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    out[0] = along_rows(l, b, n, &fr_template_gpu_softmax);
}

const fr_strategy fr_gpu_softmax = {"softmax", &fr_op_softmax, fr_softmax_cost, softmax_lower};

static void layer_norm_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    out[0] = along_rows(l, b, n, &fr_template_gpu_layer_norm);
}

const fr_strategy fr_gpu_layer_norm = {"layer_norm", &fr_op_layer_norm, fr_float32_cost,
                                       layer_norm_lower};

const fr_strategy fr_gpu_gelu = {"gelu", &fr_op_gelu, fr_gelu_cost, NULL};
