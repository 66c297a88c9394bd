/* RNN, GRU and LSTM. */
#include <strings.h>

#include "import/onnx/ops/recurrent.h"
#include "oplib/linear_algebra.h"
#include "ops/compose.h"

static const struct {
    const char *name;
    fr_activation usual;
    int parameters;
} known_activations[] = {
    {"Relu", {FR_RELU}, 0},
    {"Tanh", {FR_TANH}, 0},
    {"Sigmoid", {FR_SIGMOID}, 0},
    {"Affine", {FR_AFFINE, 1, 0}, 2},
    {"LeakyRelu", {FR_LEAKY_RELU, 0.01F}, 1},
    {"ThresholdedRelu", {FR_THRESHOLDED_RELU, 1}, 1},
    {"ScaledTanh", {FR_SCALED_TANH, 1, 1}, 2},
    {"HardSigmoid", {FR_HARD_SIGMOID, 0.2F, 0.5F}, 2},
    {"Elu", {FR_ELU, 1}, 1},
    {"Softsign", {FR_SOFTSIGN}, 0},
    {"Softplus", {FR_SOFTPLUS}, 0},
};

static void take_next(fr_onnx_reals *list, double *value) {
    if (!list->count) return;
    *value = *list->at++;
    list->count--;
}

/* Looks up an activation by name. It consumes an entry of `alphas` or `betas` only if it has that
 * parameter. */
static fr_activation next_activation(fr_onnx_node *n, const char *name, fr_onnx_reals *alphas,
                                     fr_onnx_reals *betas) {
    for (int i = 0; i < FR_COUNT(known_activations); i++) {
        if (strcasecmp(name, known_activations[i].name) != 0) continue;
        fr_activation f = known_activations[i].usual;
        if (known_activations[i].parameters > 0) take_next(alphas, &f.alpha);
        if (known_activations[i].parameters > 1) take_next(betas, &f.beta);
        return f;
    }
    fr_onnx_invalid(n, "there is no activation \"%s\"", name);
    return (fr_activation){0};
}

/* Gives the attributes for each direction. */
static void read_attributes(fr_onnx_node *n, fr_cell cell, fr_recurrent_attrs attrs[2]) {
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    attrs[0] =
        fr_recurrent_defaults(cell, (fr_direction)fr_onnx_choice(n, "direction", directions));
    attrs[0].clip = fr_onnx_float(n, "clip", 0);
    attrs[0].linear_before_reset = cell == FR_GRU && fr_onnx_flag(n, "linear_before_reset", false);
    attrs[0].coupled_gates = cell == FR_LSTM && fr_onnx_flag(n, "input_forget", false);
    attrs[1] = attrs[0];

    fr_onnx_strings names = fr_onnx_string_list(n, "activations");
    fr_onnx_reals alphas = fr_onnx_float_list(n, "activation_alpha");
    fr_onnx_reals betas = fr_onnx_float_list(n, "activation_beta");
    int each = cell == FR_LSTM ? 3 : cell == FR_GRU ? 2 : 1;
    int needed = attrs[0].direction == FR_BOTH_DIRECTIONS ? 2 * each : each;
    if (names.count && names.count != needed && names.count != 2 * each)
        fr_onnx_invalid(n, "%d activations are needed, not %d", needed, names.count);
    for (int i = 0; i < names.count && !fr_failed(n->b); i++) {
        fr_recurrent_attrs *a = &attrs[i / each];
        fr_activation *places[] = {&a->f, &a->g, &a->h};
        *places[i % each] = next_activation(n, names.at[i], &alphas, &betas);
    }
}

static bool same_activation(fr_activation x, fr_activation y) {
    return x.kind == y.kind && x.alpha == y.alpha && x.beta == y.beta;
}

/* Builds the layer. If its two directions have different activations, each becomes a layer of its
 * own. */
static fr_recurrence run_directions(fr_builder *b, const fr_val *in, fr_recurrent_attrs attrs[2]) {
    if (attrs[0].direction != FR_BOTH_DIRECTIONS ||
        (same_activation(attrs[0].f, attrs[1].f) && same_activation(attrs[0].g, attrs[1].g) &&
         same_activation(attrs[0].h, attrs[1].h)))
        return fr_recurrent(b, in, attrs[0]);
    fr_recurrence results[2];
    for (int i = 0; i < 2; i++) {
        fr_val part[FR_RECURRENT_OPERANDS];
        fr_recurrent_direction(b, in, i, part);
        attrs[i].direction = i ? FR_BACKWARD : FR_FORWARD;
        results[i] = fr_recurrent(b, part, attrs[i]);
    }
    return fr_join_directions(b, results[0], results[1]);
}

/* Swaps the first two axes if the attribute `layout` is set, which puts the batch first in the
 * input and the states. NULL stays NULL. */
static fr_val swap_batch(fr_onnx_node *n, fr_val v, const char *what) {
    if (!v || !fr_expect_rank(n->b, v, what, 3)) return v;
    return fr_onnx_flag(n, "layout", false) ? fr_move_axis(n->b, v, 0, 1) : v;
}

/* The last state, with zeros for a row of length 0. The standard does not specify that case, and
 * ONNX Runtime gives zeros. */
static fr_val last_state(fr_onnx_node *n, fr_val state, fr_val lengths) {
    fr_builder *b = n->b;
    if (state && lengths) {
        fr_val ran = fr_lt(b, fr_scalar_like(b, lengths, 0), fr_along(b, lengths, 1, 3));
        state = fr_select_or(b, ran, state, 0);
    }
    return swap_batch(n, state, "the state");
}

void fr_onnx_recurrent(fr_onnx_node *n, fr_cell cell, fr_val w, fr_val r) {
    fr_builder *b = n->b;
    fr_recurrent_attrs attrs[2];
    read_attributes(n, cell, attrs);
    fr_val x = swap_batch(n, n->in[0], "the input"), bias = n->in[3], lengths = n->in[4];
    if (!fr_expect_rank(b, r, "the recurrent weights", 3)) return;
    fr_dim columns = fr_extent(r, 2);
    if (fr_onnx_has(n, "hidden_size"))
        fr_require_equal(b, fr_int(b, fr_onnx_int(n, "hidden_size", 0)), fr_extent(r, 1),
                         "hidden_size and the size of the recurrent weights");
    if (lengths) lengths = fr_checked_index(b, lengths, fr_dim_addi(fr_extent(x, 0), 1));

    fr_val in[FR_RECURRENT_OPERANDS] = {x, w, r};
    in[FR_RECURRENT_LENGTHS] = lengths;
    in[FR_RECURRENT_H] = swap_batch(n, n->in[5], "the initial state");
    if (cell == FR_LSTM) {
        in[FR_RECURRENT_C] = swap_batch(n, n->in[6], "the initial cell state");
        in[FR_RECURRENT_PEEPHOLES] = n->in[7];
    }
    if (bias &&
        fr_expect_shape(b, bias, "the bias", FR_SHAPE(fr_extent(r, 0), fr_dim_muli(columns, 2))))
        fr_recurrent_set_biases(b, attrs, fr_narrow(b, bias, 1, fr_int(b, 0), columns),
                                fr_narrow(b, bias, 1, columns, columns), in);

    fr_recurrence result = run_directions(b, in, attrs);
    bool batch_first = fr_onnx_flag(n, "layout", false);
    n->out[0] = fr_move_axis(b, result.y, 1, batch_first ? 0 : 2);
    n->out[1] = last_state(n, result.h, lengths);
    n->out[2] = last_state(n, result.c, lengths);
}

static void recurrent(fr_onnx_node *n) {
    fr_val w = fr_transpose_matrices(n->b, n->in[1]);
    fr_onnx_recurrent(n, (fr_cell)n->variant, w, fr_transpose_matrices(n->b, n->in[2]));
}

/* clang-format off */
FR_ONNX_ROWS(recurrent, "",
    {"GRU", 1, recurrent, 3, 6, .variant = FR_GRU},
    {"LSTM", 1, recurrent, 3, 8, .variant = FR_LSTM},
    {"RNN", 1, recurrent, 3, 6, .variant = FR_RNN});
/* clang-format on */
