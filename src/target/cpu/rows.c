/* Softmax and layer norm, which work a row at a time, and GELU, which the loop generator prints. */
#include "target/common/layers.h"
#include "target/cpu/strategies.h"

static void softmax_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_kernel k = fr_begin_row_kernel(b, n, &fr_template_softmax);
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_softmax = {"softmax", &fr_op_softmax, fr_softmax_cost, softmax_lower};

static void layer_norm_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_kernel k = fr_begin_row_kernel(b, n, &fr_template_layer_norm);
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_layer_norm = {"layer_norm", &fr_op_layer_norm, fr_float32_cost,
                                       layer_norm_lower};

const fr_strategy fr_cpu_gelu = {"gelu", &fr_op_gelu, fr_gelu_cost, NULL};
