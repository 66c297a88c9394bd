#include "ops/trees.h"

#include <math.h>

#include "ops/expect.h"

enum { FEATURES, COLUMNS, ROOTS, NODES, WEIGHTS, FIRSTS, OPERANDS };

fr_dtype fr_tree_key_dtype(fr_dtype dtype) { return dtype == FR_F64 ? FR_U64 : FR_U32; }

uint64_t fr_tree_key(fr_dtype dtype, double value) {
    if (isnan(value)) return 0;
    uint64_t stored = 0, zero = (uint64_t)1 << (dtype == FR_F64 ? 63 : 31);
    fr_set_float(dtype, &stored, 0, fabs(value));
    uint64_t magnitude = (uint64_t)fr_get_int(fr_tree_key_dtype(dtype), &stored, 0);
    return value < 0 ? zero - magnitude : zero + magnitude;
}

double fr_trees_identity(fr_reduction kind) {
    return kind == FR_SUM ? 0 : kind == FR_MAX ? -INFINITY : INFINITY;
}

static bool expect_table(fr_builder *b, fr_val v, const char *what, fr_dtype dtype, int rank) {
    return fr_expect_dtype(b, v, what, dtype) && fr_expect_rank(b, v, what, rank) &&
           fr_expect(b, fr_static_elements(&v->type.shape) > 0, "a table is empty or not static");
}

static void trees_infer(fr_builder *b, fr_node *n) {
    const fr_trees_attrs *a = n->attrs;
    if (!fr_expect_operands(b, n, OPERANDS)) return;
    fr_val x = n->in[FEATURES];
    fr_dtype dtype = fr_dtype_of(x);
    fr_expect_rank(b, x, "the features", 2);
    fr_expect(b, dtype == FR_F32 || dtype == FR_F64, "the features must be float32 or float64");
    fr_expect(b, a->kind == FR_SUM || a->kind == FR_MAX || a->kind == FR_MIN,
              "trees are combined by sum, max or min");
    fr_expect(b, a->targets > 0, "the trees have no target");
    expect_table(b, n->in[COLUMNS], "the columns", FR_I32, 1);
    expect_table(b, n->in[ROOTS], "the roots", FR_I32, 2);
    expect_table(b, n->in[NODES], "the nodes", fr_tree_key_dtype(dtype), 2);
    expect_table(b, n->in[WEIGHTS], "the weights", dtype, 2);
    if (expect_table(b, n->in[FIRSTS], "the first targets", FR_I32, 1))
        fr_add_result(b, n, (fr_type){dtype, FR_SHAPE(fr_extent(x, 0), fr_int(b, a->targets))});
}

static int64_t word(const fr_tensor *table, int64_t i) {
    return fr_get_int(table->dtype, table->data, i);
}

static int64_t leaf_reached(const fr_tensor *in, int64_t row, int64_t tree) {
    const fr_tensor *x = &in[FEATURES], *nodes = &in[NODES];
    int64_t at = word(&in[ROOTS], 2 * tree);
    while (word(nodes, at + FR_NODE_CHILD) != at) {
        int64_t column = word(&in[COLUMNS], word(nodes, at + FR_NODE_COLUMN));
        double value = fr_get_float(x->dtype, x->data, row * x->shape.at[1] + column / 2);
        uint64_t key = fr_tree_key(x->dtype, column % 2 ? -value : value);
        at =
            word(nodes, at + FR_NODE_CHILD) + (key > (uint64_t)word(nodes, at + FR_NODE_THRESHOLD));
    }
    return word(nodes, at + FR_NODE_LEAF);
}

static void combine(fr_reduction kind, fr_tensor *out, int64_t i, double weight) {
    double old = fr_get_float(out->dtype, out->data, i);
    bool replaces = kind == FR_MAX ? weight > old : weight < old;
    fr_set_float(out->dtype, out->data, i, kind == FR_SUM ? old + weight : replaces ? weight : old);
}

static fr_status trees_evaluate(const fr_evaluation *e) {
    const fr_trees_attrs *a = e->node->attrs;
    const fr_tensor *weights = &e->in[WEIGHTS];
    int64_t width = weights->shape.at[1];
    for (int64_t i = 0; i < fr_tensor_elements(e->out); i++)
        fr_set_float(e->out->dtype, e->out->data, i, fr_trees_identity(a->kind));
    for (int64_t row = 0; row < e->out->shape.at[0]; row++) {
        for (int64_t tree = 0; tree < e->in[ROOTS].shape.at[0]; tree++) {
            int64_t leaf = leaf_reached(e->in, row, tree);
            int64_t first = row * a->targets + word(&e->in[FIRSTS], leaf);
            for (int64_t i = 0; i < width; i++)
                combine(a->kind, e->out, first + i,
                        fr_get_float(weights->dtype, weights->data, leaf * width + i));
        }
    }
    return FR_OK;
}

static double trees_terms(const fr_node *n) {
    return (double)fr_dim_value(fr_extent(n->in[ROOTS], 0));
}

const fr_op fr_op_trees = {
    .name = "trees",
    FR_ATTRS(fr_trees_attrs, FR_ENUM_FIELD(fr_trees_attrs, kind, fr_reduction_names),
             FR_FIELD(fr_trees_attrs, targets, INT)),
    .infer = trees_infer,
    .terms = trees_terms,
    .evaluate = trees_evaluate,
};

fr_val fr_trees(fr_builder *b, fr_val x, fr_tree_tables t, fr_trees_attrs attrs) {
    return FR_APPLY(b, &fr_op_trees, &attrs, x, t.columns, t.roots, t.nodes, t.weights, t.firsts);
}
