#include "ops/matmul.h"
#include "base/integer.h"
#include "ops/elementwise.h"
#include "ops/eval/matrix_product.h"
#include "ops/expect.h"
#include "ops/view.h"

static void matmul_infer(fr_builder *b, fr_node *n) {
    if (!fr_expect_operands(b, n, 2)) return;
    fr_val x = n->in[0], y = n->in[1];
    if (fr_rank(x) < 2 || fr_rank(y) < 2)
        fr_build_fail(b, FR_E_SHAPE, "matmul takes ranks of 2 or more, not %d and %d", fr_rank(x),
                      fr_rank(y));
    if (!fr_expect_same_dtype(b, n, x, y) || !fr_expect_dtype_in(b, n, fr_dtype_of(x), FR_NUMBERS))
        return;
    fr_require_equal(b, fr_extent(x, -1), fr_extent(y, -2), "inner sizes");
    fr_shape x_batch = x->type.shape, y_batch = y->type.shape;
    x_batch.rank -= 2;
    y_batch.rank -= 2;
    fr_shape shape = fr_broadcast_shapes(b, &x_batch, &y_batch);
    shape.at[shape.rank++] = fr_extent(x, -2);
    shape.at[shape.rank++] = fr_extent(y, -1);
    fr_add_result(b, n, (fr_type){fr_dtype_of(x), shape});
}

/* A walk over the batch axes of `t`, broadcast to those of `result`. */
static fr_walk walk_matrices(const fr_tensor *t, const fr_tensor *result) {
    fr_ints from = t->shape, to = result->shape;
    from.count -= 2;
    to.count -= 2;
    return fr_walk_broadcast(&from, &to);
}

static fr_status matmul_evaluate(const fr_evaluation *e) {
    const fr_tensor *x = &e->in[0], *y = &e->in[1];
    if (fr_tensor_elements(e->out) == 0) return FR_OK;
    int64_t rows = x->shape.at[x->shape.count - 2], depth = x->shape.at[x->shape.count - 1];
    int64_t columns = y->shape.at[y->shape.count - 1];
    fr_multiplier m = {y, e->out, depth, columns, columns};
    fr_multiplier_prepare(&m, rows, e->scratch);
    fr_walk x_walk = walk_matrices(x, e->out), y_walk = walk_matrices(y, e->out);
    for (int64_t at = 0; at < fr_tensor_elements(e->out); at += rows * columns) {
        int64_t x_offset = fr_walk_next(&x_walk, 1).offset * rows * depth;
        int64_t y_offset = fr_walk_next(&y_walk, 1).offset * depth * columns;
        for (int64_t row = 0; row < rows; row += FR_MULTIPLY_ROWS) {
            int64_t count = fr_min_int(FR_MULTIPLY_ROWS, rows - row);
            fr_load_numbers(x, (fr_span){x_offset + row * depth, 1, count * depth}, m.left);
            fr_multiply(&m, count, y_offset, at + row * columns);
        }
    }
    return FR_OK;
}

/* Expands to the sum over k of x[..., m, k, 1] * y[..., 1, k, n]. The 16-bit floats become a
 * float32 matmul instead, in which their products are exact and for which targets have a kernel. */
static void matmul_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val x = n->in[0], y = n->in[1];
    if (fr_is_half(fr_dtype_of(x))) {
        fr_val wide = fr_cast(b, x, FR_F32);
        out[0] = fr_cast(b, fr_matmul(b, wide, fr_cast(b, y, FR_F32)), fr_dtype_of(x));
        return;
    }
    fr_val columns = fr_unsqueeze(b, x, FR_AXIS(fr_rank(x)));
    fr_val products = fr_mul(b, columns, fr_unsqueeze(b, y, FR_AXIS(fr_rank(y) - 2)));
    fr_val sums = fr_reduce(b, FR_SUM, products, FR_AXIS(fr_rank(n->out[0]) - 1));
    out[0] = fr_reshape(b, sums, n->out[0]->type.shape);
}

const fr_op fr_op_matmul = {
    .name = "matmul",
    .infer = matmul_infer,
    .evaluate = matmul_evaluate,
    .expand = matmul_expand,
};

fr_val fr_matmul(fr_builder *b, fr_val x, fr_val y) {
    return FR_APPLY(b, &fr_op_matmul, NULL, x, y);
}
