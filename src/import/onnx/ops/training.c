/* Dropout and the loss functions, which remain in graphs that were exported from training. */
#include "import/onnx/importer.h"

#include "oplib/loss.h"
#include "oplib/random.h"
#include "ops/compose.h"
#include "ops/layers.h"

static void drop_at_random(fr_onnx_node *n, fr_val ratio) {
    fr_builder *b = n->b;
    fr_val x = fr_widen(b, n->in[0]);
    ratio = fr_cast(b, ratio, fr_dtype_of(x));
    fr_val kept =
        fr_le(b, ratio, fr_random_uniform(b, fr_onnx_seed(n), fr_dtype_of(x), x->type.shape));
    fr_val y = fr_select_or(b, kept, fr_div(b, x, fr_one_minus(b, ratio)), 0);
    n->out[0] = fr_cast(b, y, fr_dtype_of(n->in[0]));
    n->out[1] = kept;
}

static void dropout(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    n->out[0] = x;
    if (fr_onnx_wants(n, 1))
        n->out[1] = fr_full(b, n->opset < 10 ? fr_dtype_of(x) : FR_BOOL, x->type.shape, 1);
    if (n->opset < 12 || !n->in[2]) return;

    fr_val ratio = n->in[1] ? fr_reshape(b, n->in[1], (fr_shape){0}) : fr_scalar(b, FR_F32, 0.5);
    fr_dim training = fr_onnx_size_of(n, n->in[2]);
    if (fr_dim_is(training, 0)) return;
    if (fr_dim_is_const(training)) {
        drop_at_random(n, ratio);
        return;
    }
    fr_dim drops_nothing = fr_onnx_size_of(n, fr_eq(b, ratio, fr_scalar_like(b, ratio, 0)));
    fr_require(b, fr_dim_or(fr_dim_eqi(training, 0), fr_dim_eqi(drops_nothing, 1)),
               "turning training_mode on at run time is not supported", (fr_shape){0});
}

/* The row's variant is true if the input is logits, and false if it is log-probabilities. */
static void loss(fr_onnx_node *n) {
    static const char *const totals[] = {"mean", "sum", "none", NULL};
    fr_builder *b = n->b;
    fr_val x = n->variant ? fr_softmax(b, n->in[0], 1, true) : n->in[0], ignored = NULL;
    if (fr_onnx_has(n, "ignore_index"))
        ignored = fr_scalar_int(b, FR_I64, fr_onnx_int(n, "ignore_index", 0));
    fr_loss_total total = (fr_loss_total)fr_onnx_choice(n, "reduction", totals);
    n->out[0] = fr_negative_log_likelihood(b, x, n->in[1], n->in[2], ignored, total);
    n->out[1] = x;
}

/* clang-format off */
FR_ONNX_ROWS(training, "",
    {"Dropout", 1, dropout, 1, 1},
    {"Dropout", 12, dropout, 1, 3, "training_mode cannot be turned on at run time."},
    {"NegativeLogLikelihoodLoss", 12, loss, 2, 3},
    {"SoftmaxCrossEntropyLoss", 12, loss, 2, 3, .variant = true});
/* clang-format on */
