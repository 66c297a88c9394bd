/* RNN, GRU and LSTM: whole stacks, and single steps. */
#include "ops/recurrent.h"

#include "import/torch/importer.h"
#include "oplib/linear_algebra.h"
#include "oplib/slicing.h"

enum { RELU_RNN = FR_LSTM + 1 }; /* one more kind of cell, numbered after those of fr_cell */

/* The parameters of one direction, in PyTorch's order. A layer may lack the biases and the
 * projection. */
enum { INPUT_WEIGHTS, STATE_WEIGHTS, INPUT_BIAS, STATE_BIAS, PROJECTION, PARAMETERS };
typedef fr_val parameters[PARAMETERS];

static fr_recurrent_attrs attrs_of(const fr_torch_node *n, int directions) {
    fr_cell cell = n->variant == RELU_RNN ? FR_RNN : (fr_cell)n->variant;
    fr_recurrent_attrs attrs =
        fr_recurrent_defaults(cell, directions == 2 ? FR_BOTH_DIRECTIONS : FR_FORWARD);
    if (n->variant == RELU_RNN) attrs.f.kind = FR_RELU;
    attrs.linear_before_reset = cell == FR_GRU;
    return attrs;
}

/* Reorders gates from PyTorch's order (r, z, n for a GRU; i, k, u, o for an LSTM) to that of
 * ops/recurrent.h. */
static fr_val reorder_gates(fr_builder *b, fr_val x, fr_cell cell) {
    static const int orders[][4] = {[FR_GRU] = {1, 0, 2}, [FR_LSTM] = {0, 3, 1, 2}};
    if (!fr_expect_rank_within(b, x, "a parameter", 1, 2)) return x;
    int count = fr_gate_count(cell);
    fr_dim hidden = fr_divide_evenly(b, fr_extent(x, 0), fr_int(b, count), "the gates' total size");
    fr_val gates[4];
    for (int i = 0; i < count; i++)
        gates[i] = fr_narrow(b, x, 0, fr_dim_muli(hidden, orders[cell][i]), hidden);
    return fr_concat(b, count, gates, 0);
}

/* Stacks one parameter of all the directions in the layout that fr_recurrent takes; NULL if the
 * layer lacks it. */
static fr_val joined(fr_builder *b, parameters given[2], int directions, int which, fr_cell cell) {
    fr_val parts[2];
    for (int d = 0; d < directions; d++) {
        if (!given[d][which]) return NULL;
        parts[d] = which == PROJECTION ? given[d][which] : reorder_gates(b, given[d][which], cell);
    }
    fr_val all = fr_stack(b, directions, parts, 0);
    return which == INPUT_BIAS || which == STATE_BIAS ? all : fr_transpose_matrices(b, all);
}

/* `states` holds h, and for an LSTM c. */
static fr_recurrence run_layer(fr_torch_node *n, fr_val x, parameters given[2], int directions,
                               const fr_val states[2]) {
    fr_builder *b = n->b;
    fr_recurrent_attrs attrs = attrs_of(n, directions);
    parameters all;
    for (int i = 0; i < PARAMETERS; i++) all[i] = joined(b, given, directions, i, attrs.cell);
    fr_val in[FR_RECURRENT_OPERANDS] = {x, all[INPUT_WEIGHTS], all[STATE_WEIGHTS]};
    in[FR_RECURRENT_H] = states[0];
    in[FR_RECURRENT_C] = states[1];
    in[FR_RECURRENT_PROJECTION] = all[PROJECTION];
    fr_val input_bias = all[INPUT_BIAS], state_bias = all[STATE_BIAS];
    if (input_bias && !state_bias) state_bias = fr_full(b, n->dtype, input_bias->type.shape, 0);
    if (state_bias && !input_bias) input_bias = fr_full(b, n->dtype, state_bias->type.shape, 0);
    if (state_bias) fr_recurrent_set_biases(b, &attrs, input_bias, state_bias, in);
    return fr_recurrent(b, in, attrs);
}

static fr_vals initial_states(fr_torch_node *n, int rank) {
    fr_vals states = fr_torch_tensors(n, "hx", false);
    fr_expect(n->b, states.count == 1 + (n->variant == FR_LSTM), "its states do not suit the cell");
    FR_EACH (state, states) fr_expect_rank(n->b, *state, "the initial state", rank);
    return states;
}

/* Takes the `each` parameters of one direction from a flat list, and returns the rest of the
 * list. */
static const fr_val *take_parameters(const fr_val *next, int64_t each, bool biased,
                                     parameters own) {
    own[INPUT_WEIGHTS] = next[0];
    own[STATE_WEIGHTS] = next[1];
    own[INPUT_BIAS] = biased ? next[2] : NULL;
    own[STATE_BIAS] = biased ? next[3] : NULL;
    own[PROJECTION] = each % 2 ? next[each - 1] : NULL;
    return next + each;
}

static fr_val stack_of_layers(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_vals listed = fr_torch_tensors(n, "params", false), states = initial_states(n, 3);
    bool biased = fr_torch_flag(n, "has_biases", true),
         swaps = fr_torch_flag(n, "batch_first", false);
    int directions = 1 + fr_torch_flag(n, "bidirectional", false);
    int64_t layers = fr_torch_int(n, "num_layers", 1);
    if (fr_torch_flag(n, "train", false) && fr_torch_float(n, "dropout", 0) != 0 && layers > 1)
        return fr_torch_refuse_training(n, "dropout is on");
    int64_t each = layers > 0 ? listed.count / directions / layers : 0;
    if (!fr_expect(b, each / 2 == 1 + biased, "the number of parameters does not suit the layers"))
        return NULL;
    FR_EACH (state, states)
        fr_require_equal(b, fr_extent(*state, 0), fr_int(b, layers * directions),
                         "the numbers of states and of layers");

    fr_val x = swaps ? fr_move_axis(b, n->in[0], 0, 1) : n->in[0];
    fr_val *last = FR_NEW(n->importer->scratch, fr_val, 2 * layers);
    const fr_val *next = listed.at;
    for (int64_t layer = 0; layer < layers && !fr_failed(b); layer++) {
        parameters given[2];
        fr_val first[2] = {0};
        for (int d = 0; d < directions; d++) next = take_parameters(next, each, biased, given[d]);
        for (int i = 0; i < states.count; i++)
            first[i] =
                fr_narrow(b, states.at[i], 0, fr_int(b, layer * directions), fr_int(b, directions));
        fr_recurrence result = run_layer(n, x, given, directions, first);
        x = fr_merge_axes(b, result.y, 2, 4);
        last[layer] = result.h;
        last[layers + layer] = result.c;
    }
    for (int i = 0; i < states.count && !fr_failed(b); i++)
        n->out[1 + i] = fr_concat(b, (int)layers, last + i * layers, 0);
    return swaps ? fr_move_axis(b, x, 0, 1) : x;
}

static fr_val single_step(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_vals states = initial_states(n, 2);
    parameters given[2] = {{fr_torch_tensor(n, "w_ih"), fr_torch_tensor(n, "w_hh"),
                            fr_torch_optional(n, "b_ih"), fr_torch_optional(n, "b_hh")}};
    if (fr_failed(b)) return NULL;
    fr_val first[2] = {0};
    for (int i = 0; i < states.count; i++) first[i] = fr_with_rank(b, states.at[i], 3);
    fr_recurrence result = run_layer(n, fr_with_rank(b, n->in[0], 3), given, 1, first);
    if (result.c) n->out[1] = fr_squeeze(b, result.c, FR_AXIS(0));
    return fr_squeeze(b, result.h, FR_AXIS(0));
}

/* clang-format off */
FR_TORCH_ROWS(recurrent, "Recurrent layers",
    {"gru.input", stack_of_layers, 1, 3, .variant = FR_GRU, .ignored = "dropout"},
    {"lstm.input", stack_of_layers, 1, 3, .variant = FR_LSTM, .ignored = "dropout"},
    {"rnn_tanh.input", stack_of_layers, 1, 3, .variant = FR_RNN, .ignored = "dropout"},
    {"rnn_relu.input", stack_of_layers, 1, 3, .variant = RELU_RNN, .ignored = "dropout"},
    {"gru_cell", single_step, 1, .variant = FR_GRU},
    {"lstm_cell", single_step, 1, .variant = FR_LSTM},
    {"rnn_tanh_cell", single_step, 1, .variant = FR_RNN},
    {"rnn_relu_cell", single_step, 1, .variant = RELU_RNN});
/* clang-format on */
