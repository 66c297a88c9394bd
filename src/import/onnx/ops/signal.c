/* Fourier transforms, windows and mel filters. */
#include "oplib/signal.h"

#include "import/onnx/importer.h"
#include "ops/compose.h"

static fr_dim length_of(fr_onnx_node *n, fr_val v) {
    return fr_read_extent(n->b, v, "a length is negative or too large");
}

static void dft(fr_onnx_node *n) {
    fr_val x = n->in[0];
    bool inverse = fr_onnx_flag(n, "inverse", false),
         one_sided = fr_onnx_flag(n, "onesided", false);
    int64_t stated = n->opset < 20 ? fr_onnx_int(n, "axis", 1) : -2;
    if (n->opset >= 20 && n->in[2]) {
        fr_onnx_integers list = fr_onnx_axis_list(n, n->in[2], "the axis");
        if (fr_expect(n->b, list.count == 1, "the axis must be one number")) stated = list.at[0];
    }
    int axis = fr_onnx_axis(n, stated, fr_rank(x));
    if (fr_failed(n->b)) return;
    fr_dim length = fr_extent(x, axis);
    if (inverse && one_sided) length = fr_dim_muli(fr_dim_addi(length, -1), 2);
    n->out[0] =
        fr_dft(n->b, x, axis, n->in[1] ? length_of(n, n->in[1]) : length, inverse, one_sided);
}

static void stft(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0], window = n->in[2];
    if (!fr_expect_rank_within(b, x, "the signal", 2, 3)) return;
    if (fr_rank(x) == 2) x = fr_unsqueeze(b, x, FR_AXIS(2)); /* as PyTorch exports it */
    fr_dim length = window ? fr_elements(b, window) : fr_extent(x, 1);
    if (n->in[3]) {
        fr_dim stated = length_of(n, n->in[3]);
        if (window) fr_require_equal(b, length, stated, "the lengths of the window and the frame");
        if (!window) length = stated;
    }
    n->out[0] =
        fr_stft(b, x, length_of(n, n->in[1]), length, window, fr_onnx_flag(n, "onesided", true));
}

static fr_val as_stated_type(fr_onnx_node *n, fr_val v) {
    return fr_cast(n->b, v, fr_onnx_dtype(n, "output_datatype", FR_F32));
}

enum { HANN, HAMMING, BLACKMAN };

static void cosine_window(fr_onnx_node *n) {
    static const double terms[][3] = {
        [HANN] = {0.5, -0.5}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
    fr_dim size = length_of(n, n->in[0]);
    fr_dim period = fr_onnx_flag(n, "periodic", true) ? size : fr_dim_addi(size, -1);
    const double *used = terms[n->variant];
    double stated[3] = {0};
    if (n->variant == HAMMING && n->opset >= 29) {
        stated[0] = fr_onnx_float(n, "alpha", 0.54F);
        stated[1] = -fr_onnx_float(n, "beta", 0.46F);
        used = stated;
    }
    n->out[0] = as_stated_type(n, fr_cosine_window(n->b, size, period, used));
}

static void mel_weight_matrix(fr_onnx_node *n) {
    fr_val weights = fr_mel_weights(n->b, length_of(n, n->in[0]), length_of(n, n->in[1]),
                                    fr_onnx_scalar(n, n->in[2]), fr_onnx_scalar(n, n->in[3]),
                                    fr_onnx_scalar(n, n->in[4]));
    n->out[0] = as_stated_type(n, weights);
}

/* clang-format off */
FR_ONNX_ROWS(signal, "",
    {"BlackmanWindow", 17, cosine_window, 1, 1, .variant = BLACKMAN},
    {"DFT", 17, dft, 1, 2},
    {"DFT", 20, dft, 1, 3},
    {"HammingWindow", 17, cosine_window, 1, 1, .variant = HAMMING},
    {"HannWindow", 17, cosine_window, 1, 1, .variant = HANN},
    {"MelWeightMatrix", 17, mel_weight_matrix, 5, 5},
    {"STFT", 17, stft, 2, 4});
/* clang-format on */
