/* Gemm and Det. */
#include "oplib/linear_algebra.h"

#include "import/onnx/node.h"

static void gemm(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = fr_onnx_flag(n, "transA", false) ? fr_transpose_matrices(b, n->in[0]) : n->in[0];
    fr_val y = fr_onnx_flag(n, "transB", false) ? fr_transpose_matrices(b, n->in[1]) : n->in[1];
    n->out[0] =
        fr_gemm(b, x, y, n->in[2], fr_onnx_float(n, "alpha", 1), fr_onnx_float(n, "beta", 1));
}

static void det(fr_onnx_node *n) { n->out[0] = fr_determinant(n->b, n->in[0]); }

FR_ONNX_ROWS(linear, "", {"Det", 11, det, 1, 1}, {"Gemm", 1, gemm, 2, 3});
