/* Reductions, cumulative sums and products, and the operators that select by order. */
#include "import/onnx/importer.h"
#include "oplib/gather_scatter.h"
#include "oplib/math.h"
#include "oplib/slicing.h"

/* More kinds of reduction, numbered after those of fr_reduction. */
enum { MEAN = FR_LAST + 1, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

static fr_val as_float(fr_builder *b, fr_val x) {
    return fr_is_integer(fr_dtype_of(x)) ? fr_cast(b, x, FR_F64) : fr_widen(b, x);
}

static fr_val sum_of_squares(fr_builder *b, fr_val x, fr_axes axes) {
    return fr_reduce(b, FR_SUM, fr_mul(b, x, x), axes);
}

/* Reduces x by an fr_reduction or one of the kinds above. The result may have a wider type than
 * x. */
static fr_val reduction(fr_builder *b, int kind, fr_val x, fr_axes axes) {
    switch (kind) {
    case MEAN: return fr_mean(b, fr_is_integer(fr_dtype_of(x)) ? fr_cast(b, x, FR_I64) : x, axes);
    case L1: return fr_reduce(b, FR_SUM, fr_unary(b, &fr_op_abs, x), axes);
    case L2: return fr_unary(b, &fr_op_sqrt, sum_of_squares(b, as_float(b, x), axes));
    case SUM_SQUARE: return sum_of_squares(b, fr_widen(b, x), axes);
    case LOG_SUM: return fr_unary(b, &fr_op_log, fr_reduce(b, FR_SUM, as_float(b, x), axes));
    case LOG_SUM_EXP: return fr_log_sum_exp(b, as_float(b, x), axes);
    default: return fr_reduce(b, (fr_reduction)kind, x, axes);
    }
}

static fr_val keeping_axes(fr_onnx_node *n, fr_val result, fr_axes axes) {
    return fr_onnx_flag(n, "keepdims", true) ? result : fr_squeeze(n->b, result, axes);
}

static void reduce(fr_onnx_node *n) {
    fr_val x = n->in[0];
    fr_onnx_integers listed = fr_onnx_moved_ints(n, "axes", 1, n->variant == FR_SUM ? 13 : 18);
    /* ONNX Runtime lets a scalar be reduced along any axes. */
    fr_axes axes = fr_rank(x) > 0 ? fr_onnx_axis_set(n, listed, fr_rank(x)) : 0;
    if (!fr_onnx_flag(n, "noop_with_empty_axes", false) && listed.count == 0)
        axes = fr_axis_range(0, fr_rank(x));
    fr_val result = fr_cast(n->b, reduction(n->b, n->variant, x, axes), fr_dtype_of(x));
    n->out[0] = keeping_axes(n, result, axes);
}

static void arg_best(fr_onnx_node *n) {
    fr_val x = n->in[0];
    fr_reduction kind = (fr_reduction)n->variant;
    if (fr_rank(x) == 0) x = fr_with_rank(n->b, x, 1); /* ONNX Runtime takes a scalar */
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", 0), fr_rank(x));
    if (fr_failed(n->b)) return;
    fr_val result = fr_onnx_flag(n, "select_last_index", false)
                        ? fr_arg_last(n->b, kind, x, axis)
                        : fr_reduce(n->b, kind, x, FR_AXIS(axis));
    n->out[0] = keeping_axes(n, result, FR_AXIS(axis));
    if (x != n->in[0]) n->out[0] = fr_reshape(n->b, result, (fr_shape){0});
}

static void cumulate(fr_onnx_node *n) {
    fr_onnx_integers given = fr_onnx_axis_list(n, n->in[1], "the axis");
    if (!fr_expect(n->b, given.count == 1, "there must be one axis")) return;
    int axis = fr_onnx_axis(n, given.at[0], fr_rank(n->in[0]));
    if (fr_failed(n->b)) return;
    n->out[0] = fr_cumulate(n->b, (fr_reduction)n->variant, n->in[0], axis,
                            fr_onnx_flag(n, "reverse", false), fr_onnx_flag(n, "exclusive", false));
}

static void log_cum_sum_exp(fr_onnx_node *n) {
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", 0), fr_rank(n->in[0]));
    n->out[0] = fr_log_cumulative_sum_exp(n->b, n->in[0], axis);
}

static void top_k(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", -1), fr_rank(x));
    if (n->opset < 10) fr_onnx_needs(n, "k");
    fr_dim k = n->opset < 10 ? fr_int(b, fr_onnx_int(n, "k", 0)) : fr_onnx_size_of(n, n->in[1]);
    if (fr_failed(b)) return;
    n->out[1] = fr_top_k_along(b, x, axis, fr_as_extent(b, k), fr_onnx_flag(n, "largest", true));
    n->out[0] = fr_gather_elements(b, x, n->out[1], axis);
}

/* clang-format off */
FR_ONNX_ROWS(reduce, "",
    {"ArgMax", 1, arg_best, 1, 1, .variant = FR_ARGMAX},
    {"ArgMin", 1, arg_best, 1, 1, .variant = FR_ARGMIN},
    {"CumProd", 26, cumulate, 2, 2, .variant = FR_PRODUCT},
    {"CumSum", 11, cumulate, 2, 2, .variant = FR_SUM},
    {"LogCumSumExp", 29, log_cum_sum_exp, 1, 1},
    {"ReduceL1", 1, reduce, 1, 1, .variant = L1},
    {"ReduceL1", 18, reduce, 1, 2, .variant = L1},
    {"ReduceL2", 1, reduce, 1, 1, .variant = L2},
    {"ReduceL2", 18, reduce, 1, 2, .variant = L2},
    {"ReduceLogSum", 1, reduce, 1, 1, .variant = LOG_SUM},
    {"ReduceLogSum", 18, reduce, 1, 2, .variant = LOG_SUM},
    {"ReduceLogSumExp", 1, reduce, 1, 1, .variant = LOG_SUM_EXP},
    {"ReduceLogSumExp", 18, reduce, 1, 2, .variant = LOG_SUM_EXP},
    {"ReduceMax", 1, reduce, 1, 1, .variant = FR_MAX},
    {"ReduceMax", 18, reduce, 1, 2, .variant = FR_MAX},
    {"ReduceMean", 1, reduce, 1, 1, .variant = MEAN},
    {"ReduceMean", 18, reduce, 1, 2, .variant = MEAN},
    {"ReduceMin", 1, reduce, 1, 1, .variant = FR_MIN},
    {"ReduceMin", 18, reduce, 1, 2, .variant = FR_MIN},
    {"ReduceProd", 1, reduce, 1, 1, .variant = FR_PRODUCT},
    {"ReduceProd", 18, reduce, 1, 2, .variant = FR_PRODUCT},
    {"ReduceSum", 1, reduce, 1, 1, .variant = FR_SUM},
    {"ReduceSum", 13, reduce, 1, 2, .variant = FR_SUM},
    {"ReduceSumSquare", 1, reduce, 1, 1, .variant = SUM_SQUARE},
    {"ReduceSumSquare", 18, reduce, 1, 2, .variant = SUM_SQUARE},
    {"TopK", 1, top_k, 1, 1},
    {"TopK", 10, top_k, 2, 2});
/* clang-format on */
