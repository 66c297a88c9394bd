/* Layers that work on one row, or one element, at a time. */
#include "ops/layers.h"
#include "target/cpu/strategies.h"

static fr_kernel begin_rows(fr_builder *b, const fr_node *n, const char *source) {
    fr_val x = n->in[0];
    fr_kernel k = fr_kernel_begin(b, n->op->name, source);
    fr_kernel_operand(&k, x);
    fr_kernel_size(&k, "ROWS", fr_shape_product(b->algebra, &x->type.shape, 0, fr_rank(x) - 1));
    fr_kernel_size(&k, "COLUMNS", fr_extent(x, -1));
    k.attrs.reads_rows = true;
    fr_kernel_stream(&k, x->type, fr_extent(x, -1));
    return k;
}

static double float32_cost(const fr_target *t, const fr_node *n) {
    return fr_dtype_of(n->in[0]) == FR_F32 ? 0 : FR_DOES_NOT_APPLY;
}

/* Along another axis, the expansion's loops take a vector of rows at once. */
static double softmax_cost(const fr_target *t, const fr_node *n) {
    bool last = ((const fr_softmax_attrs *)n->attrs)->axis == fr_rank(n->in[0]) - 1;
    return last ? float32_cost(t, n) : FR_DOES_NOT_APPLY;
}

static void softmax_lower(const fr_target *t, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_kernel k = begin_rows(b, n, fr_src_softmax_c);
    fr_kernel_int(&k, "LOG", ((const fr_softmax_attrs *)n->attrs)->log);
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_softmax = {"softmax", &fr_op_softmax, softmax_cost, softmax_lower};

static void layer_norm_lower(const fr_target *t, fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_layer_norm_attrs *attrs = n->attrs;
    fr_kernel k = begin_rows(b, n, fr_src_layer_norm_c);
    fr_kernel_float(&k, "EPSILON", attrs->epsilon);
    fr_kernel_int(&k, "RMS", attrs->rms);
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_layer_norm = {"layer_norm", &fr_op_layer_norm, float32_cost,
                                       layer_norm_lower};

/* The prelude has the erf form, at half the cost of its expansion. */
static double gelu_cost(const fr_target *t, const fr_node *n) {
    return ((const fr_gelu_attrs *)n->attrs)->tanh_form ? FR_DOES_NOT_APPLY : float32_cost(t, n);
}

const fr_strategy fr_cpu_gelu = {"gelu", &fr_op_gelu, gelu_cost, NULL};
