/* Gemm, GroupedMatMul and Det. */
#include "oplib/linear_algebra.h"

#include "import/onnx/node.h"
#include "oplib/experts.h"
#include "ops/expect.h"

static void gemm(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    if (n->opset < 29) fr_expect_rank(b, x, "the first factor", 2);
    if (fr_onnx_flag(n, "transA", false) && fr_rank(x) > 1) x = fr_transpose_matrices(b, x);
    fr_val y = fr_onnx_flag(n, "transB", false) ? fr_transpose_matrices(b, n->in[1]) : n->in[1];
    n->out[0] =
        fr_gemm(b, x, y, n->in[2], fr_onnx_float(n, "alpha", 1), fr_onnx_float(n, "beta", 1));
}

static void grouped_matmul(fr_onnx_node *n) {
    fr_val w = fr_onnx_flag(n, "transB", false) ? fr_transpose_matrices(n->b, n->in[1]) : n->in[1];
    n->out[0] = fr_grouped_matmul(n->b, n->in[0], w, n->in[2], n->in[3]);
}

static void det(fr_onnx_node *n) { n->out[0] = fr_determinant(n->b, n->in[0]); }

/* clang-format off */
FR_ONNX_ROWS(linear, "",
    {"Det", 11, det, 1, 1},
    {"Gemm", 1, gemm, 2, 3},
    {"GroupedMatMul", 29, grouped_matmul, 3, 4});
/* clang-format on */
