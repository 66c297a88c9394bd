/* The fused operators that ONNX Runtime's optimiser writes, except those for attention. */
#include "import/onnx/importer.h"

#include "oplib/einsum.h"
#include "oplib/linear_algebra.h"
#include "oplib/normalization.h"
#include "ops/activation.h"
#include "ops/compose.h"
#include "ops/quantized.h"

/* x plus a bias for its last axis, which may be NULL. */
static fr_val with_bias(fr_builder *b, fr_val x, fr_val bias) {
    if (!bias || !fr_expect_rank_within(b, x, "the input", 1, FR_MAX_RANK)) return x;
    fr_expect_shape(b, bias, "the bias", FR_SHAPE(fr_extent(x, -1)));
    return fr_add(b, x, fr_widen(b, bias));
}

enum { ERF_FORM, TANH_FORM };

static void gelu(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = with_bias(b, fr_widen(b, n->in[0]), n->n_in > 1 ? n->in[1] : NULL);
    n->out[0] = fr_cast(b, fr_gelu(b, x, n->variant == TANH_FORM), fr_dtype_of(n->in[0]));
}

static void quick_gelu(fr_onnx_node *n) {
    n->out[0] =
        fr_activate(n->b, n->in[0], (fr_activation){FR_SWISH, fr_onnx_float(n, "alpha", 1.702F)});
}

static fr_val factor(fr_onnx_node *n, fr_val x, const char *batch, const char *transposed) {
    bool moves = fr_onnx_flag(n, batch, false), swaps = fr_onnx_flag(n, transposed, false);
    if (fr_rank(x) < 2) return x;
    if (moves) x = fr_move_axis(n->b, x, 0, fr_rank(x) - 2);
    return swaps ? fr_transpose_matrices(n->b, x) : x;
}

static void fused_matmul(fr_onnx_node *n) {
    fr_val x = factor(n, n->in[0], "transBatchA", "transA");
    fr_val y = fr_matmul_numpy(n->b, x, factor(n, n->in[1], "transBatchB", "transB"));
    double alpha = fr_onnx_float(n, "alpha", 1);
    n->out[0] = alpha == 1 ? y : fr_mul_scalar(n->b, y, alpha);
}

static fr_layer_norm_attrs norm_attrs(fr_onnx_node *n, bool rms) {
    return (fr_layer_norm_attrs){fr_onnx_float(n, "epsilon", 1e-12F), rms};
}

enum { CENTRED, RMS };

static void skip_layer_normalization(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_layer_norm_attrs attrs = norm_attrs(n, n->variant == RMS);
    if (!fr_expect_rank_within(b, x, "the input", 1, FR_MAX_RANK)) return;
    int last = fr_rank(x) - 1;
    fr_val skip = fr_broadcast(b, fr_widen(b, n->in[1]), x->type.shape);
    fr_val sum = fr_add(b, with_bias(b, fr_widen(b, x), n->in[attrs.rms ? 3 : 4]), skip);
    fr_affine affine = {n->in[2], attrs.rms ? NULL : n->in[3]};
    n->out[0] = fr_cast(b, fr_trailing_norm(b, sum, last, affine, attrs), fr_dtype_of(x));
    n->out[3] = fr_cast(b, sum, fr_dtype_of(x));
    if (!fr_onnx_wants(n, 1) && !fr_onnx_wants(n, 2)) return;
    fr_moments moments = fr_moments_of(b, sum, FR_AXIS(last), attrs.rms);
    n->out[1] = attrs.rms ? fr_full(b, FR_F32, moments.variance->type.shape, 0)
                          : fr_cast(b, moments.mean, FR_F32);
    n->out[2] = fr_cast(b, fr_inverse_deviation(b, moments.variance, attrs.epsilon), FR_F32);
}

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
enum { REAL, QUANTIZED };

/* Dequantises `v`, which is operand `index` or rows of it, if the node is the quantised form. In
 * that form, the operands after the mask are a scale for each operand from WORDS to BETA, and then
 * a zero point for each. */
static fr_val real_values(fr_onnx_node *n, int index, fr_val v) {
    if (!v || n->variant == REAL) return v;
    fr_val scale = n->in[index - WORDS + MASK + 1], zero = n->in[index - WORDS + MASK + 6];
    if (!fr_expect(n->b, scale && zero, "a scale or zero point is missing")) return v;
    return fr_dequantize(n->b, v, fr_onnx_scalar(n, scale), fr_onnx_scalar(n, zero));
}

static fr_val embedding(fr_onnx_node *n, int index, fr_val ids) {
    fr_builder *b = n->b;
    fr_val table = n->in[index];
    if (!fr_expect_rank(b, table, "an embedding table", 2)) return b->placeholder;
    fr_val rows = fr_gather(b, table, fr_checked_index(b, ids, fr_extent(table, 0)), 0);
    return fr_widen(b, real_values(n, index, rows));
}

/* The result `mask_index`: how many entries in each row of the mask are 1. Without a mask it is 0,
 * not the row's length. */
static fr_val mask_index(fr_builder *b, fr_val mask, fr_val ids) {
    if (!mask) return fr_full(b, FR_I32, FR_SHAPE(fr_extent(ids, 0)), 0);
    fr_expect_shape(b, mask, "the mask", ids->type.shape);
    fr_val ones = fr_cast(b, fr_eq(b, mask, fr_scalar_like(b, mask, 1)), FR_I32);
    return fr_squeeze(b, fr_reduce(b, FR_SUM, ones, FR_AXIS(1)), FR_AXIS(1));
}

static void embed_layer_normalization(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val *in = n->in;
    if (!fr_expect_rank(b, in[IDS], "the input ids", 2)) return;
    bool placed = n->variant == REAL && in[POSITION_IDS];
    fr_val positions = placed ? in[POSITION_IDS] : fr_iota(b, fr_extent(in[IDS], 1));
    fr_val segments = in[SEGMENT_IDS] ? in[SEGMENT_IDS] : fr_scalar_int(b, FR_I64, 0);
    fr_val sum = fr_add(b, embedding(n, WORDS, in[IDS]), embedding(n, POSITIONS, positions));
    if (in[SEGMENTS] || in[SEGMENT_IDS]) sum = fr_add(b, sum, embedding(n, SEGMENTS, segments));
    if (fr_failed(b)) return;
    fr_affine affine = {real_values(n, GAMMA, in[GAMMA]), real_values(n, BETA, in[BETA])};
    fr_dtype dtype = n->variant == REAL ? fr_dtype_of(in[WORDS]) : FR_F32;
    n->out[0] = fr_cast(b, fr_trailing_norm(b, sum, 2, affine, norm_attrs(n, false)), dtype);
    n->out[1] = mask_index(b, in[MASK], in[IDS]);
    n->out[2] = fr_cast(b, sum, dtype);
}

/* clang-format off */
FR_ONNX_ROWS(microsoft, "com.microsoft",
    {"BiasGelu", 1, gelu, 2, 2, .variant = ERF_FORM},
    {"EmbedLayerNormalization", 1, embed_layer_normalization, 1, 9, .variant = REAL},
    {"FastGelu", 1, gelu, 1, 2, .variant = TANH_FORM},
    {"FusedMatMul", 1, fused_matmul, 2, 2},
    {"Gelu", 1, gelu, 1, 1, .variant = ERF_FORM},
    {"QEmbedLayerNormalization", 1, embed_layer_normalization, 1, 18, .variant = QUANTIZED},
    {"QuickGelu", 1, quick_gelu, 1, 1},
    {"SkipLayerNormalization", 1, skip_layer_normalization, 3, 5, .variant = CENTRED},
    {"SkipSimplifiedLayerNormalization", 1, skip_layer_normalization, 3, 4, .variant = RMS},
    {"TransposeMatMul", 1, fused_matmul, 2, 2});
/* clang-format on */
