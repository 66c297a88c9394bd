/* Scan, scatter, nonzero and top-k, in which an element of the result depends on earlier ones.
 * Their kernels are scalar, and serve any element type. */
#include "ops/data_movement.h"
#include "ops/reduce.h"
#include "ops/view.h"
#include "target/cpu/strategies.h"

static double always_applies(const fr_lowering *l, const fr_node *n) { return 0; }

static fr_kernel begin_kernel(fr_builder *b, const fr_node *n, const fr_template *source) {
    fr_kernel k = fr_kernel_begin(b, n->op->name, source);
    fr_kernel_operand(&k, "INPUT", n->in[0]);
    fr_kernel_define(&k, "TYPE", fr_c_type(fr_dtype_of(n->in[0])));
    return k;
}

static void define_combine(fr_kernel *k, fr_reduction kind) {
    static const char *const names[] = {[FR_SUM] = "FR_SUM",
                                        [FR_PRODUCT] = "FR_PRODUCT",
                                        [FR_MAX] = "FR_GREATER",
                                        [FR_MIN] = "FR_LESSER",
                                        [FR_LAST] = "FR_LATTER"};
    fr_kernel_define(k, "COMBINE", names[kind]);
}

static void scan_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_scan_attrs *attrs = n->attrs;
    const fr_type *type = &n->in[0]->type;
    fr_kernel k = begin_kernel(b, n, &fr_template_scan);
    define_combine(&k, attrs->kind);
    fr_kernel_define(&k, "TOTAL", fr_c_type(fr_is_float(type->dtype) ? FR_F64 : type->dtype));
    fr_kernel_size(&k, "OUTER", fr_shape_product(b->algebra, &type->shape, 0, attrs->axis));
    fr_kernel_size(&k, "LENGTH", type->shape.at[attrs->axis]);
    fr_kernel_size(&k, "INNER",
                   fr_shape_product(b->algebra, &type->shape, attrs->axis + 1, type->shape.rank));
    fr_kernel_result(&k, "OUTPUT", *type);
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_scan = {"scan", &fr_op_scan, always_applies, scan_lower};

static void scatter_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_kernel k = begin_kernel(b, n, &fr_template_scatter);
    fr_kernel_operand(&k, "INDICES", n->in[1]);
    fr_kernel_operand(&k, "UPDATES", n->in[2]);
    define_combine(&k, ((const fr_scatter_attrs *)n->attrs)->kind);
    fr_kernel_size(&k, "ROWS", fr_extent(n->in[0], 0));
    fr_kernel_size(&k, "COLUMNS", fr_extent(n->in[0], 1));
    fr_kernel_size(&k, "COUNT", fr_extent(n->in[1], 0));
    fr_kernel_result(&k, "OUTPUT", n->out[0]->type);
    k.attrs.in_place = true;
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_scatter = {"scatter", &fr_op_scatter, always_applies, scatter_lower};

/* The kernel's first result has room for every position, and its second is the number found. That
 * number is bound to the node's symbol, which gives the length of the result. */
static void nonzero_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_kernel k = begin_kernel(b, n, &fr_template_nonzero);
    fr_kernel_size(&k, "LENGTH", fr_extent(n->in[0], 0));
    fr_kernel_result(&k, "POSITIONS", (fr_type){FR_I64, n->in[0]->type.shape});
    fr_kernel_result(&k, "COUNT", (fr_type){FR_I64});
    const fr_node *found = fr_kernel_add(&k);
    fr_val count = fr_result(b, found, 1);
    fr_node *bind = fr_node_new(b, &fr_op_bind, NULL, 1, &count);
    bind->bound = n->bound;
    fr_add_node(b, bind);
    out[0] = fr_narrow(b, fr_result(b, found, 0), 0, fr_int(b, 0), n->bound.at[0]);
}

const fr_strategy fr_cpu_nonzero = {"nonzero", &fr_op_nonzero, always_applies, nonzero_lower};

static void top_k_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_top_k_attrs *attrs = n->attrs;
    fr_val x = n->in[0];
    /* Not so for the least: an argmin takes a NaN, which here is the largest. */
    if (attrs->largest && fr_dim_is(attrs->k, 1)) {
        out[0] = fr_reduce(b, FR_ARGMAX, x, FR_AXIS(fr_rank(x) - 1));
        return;
    }
    fr_kernel k = begin_kernel(b, n, &fr_template_top_k);
    fr_kernel_size(&k, "ROWS", fr_shape_product(b->algebra, &x->type.shape, 0, fr_rank(x) - 1));
    fr_kernel_size(&k, "LENGTH", fr_extent(x, -1));
    fr_kernel_size(&k, "K", attrs->k);
    fr_kernel_int(&k, "LARGEST", attrs->largest);
    fr_kernel_result(&k, "POSITIONS", n->out[0]->type);
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_top_k = {"top_k", &fr_op_top_k, always_applies, top_k_lower};
