#include "ops/recurrent.h"

#include "ops/compose.h"
#include "ops/control.h"
#include "ops/matmul.h"

/* ---- The cells. */

/* One direction of a layer: its attributes, and its operands without their axis of directions. */
typedef struct layer {
    const fr_recurrent_attrs *attrs;
    fr_val in[FR_RECURRENT_OPERANDS];
    fr_dim hidden;
} layer;

typedef struct state {
    fr_val h, c;
} state;

/* The columns of a matrix or vector that belong to `count` gates, from gate `first` on. */
static fr_val gates(fr_builder *b, fr_dim hidden, fr_val x, int first, int count) {
    return fr_narrow(b, x, fr_rank(x) - 1, fr_dim_muli(hidden, first), fr_dim_muli(hidden, count));
}

static fr_val gate(fr_builder *b, const layer *l, fr_val x, int index) {
    return gates(b, l->hidden, x, index, 1);
}

static fr_val clip_and_activate(fr_builder *b, const layer *l, fr_val x, fr_activation f) {
    double clip = l->attrs->clip;
    return fr_activate(b, clip > 0 ? fr_clamp_scalar(b, x, -clip, clip) : x, f);
}

static state rnn_cell(fr_builder *b, const layer *l, fr_val a, state s) {
    fr_val sum = fr_add(b, a, fr_matmul(b, s.h, l->in[FR_RECURRENT_R]));
    return (state){.h = clip_and_activate(b, l, sum, l->attrs->f)};
}

static state gru_cell(fr_builder *b, const layer *l, fr_val a, state s) {
    const fr_recurrent_attrs *attrs = l->attrs;
    fr_val weights = l->in[FR_RECURRENT_R];
    fr_val early = attrs->linear_before_reset ? weights : gates(b, l->hidden, weights, 0, 2);
    fr_val hr = fr_matmul(b, s.h, early);
    fr_val z = clip_and_activate(b, l, fr_add(b, gate(b, l, a, 0), gate(b, l, hr, 0)), attrs->f);
    fr_val r = clip_and_activate(b, l, fr_add(b, gate(b, l, a, 1), gate(b, l, hr, 1)), attrs->f);
    fr_val memory;
    if (attrs->linear_before_reset) {
        fr_val linear = fr_scale_shift(b, gate(b, l, hr, 2), NULL, l->in[FR_RECURRENT_RESET_BIAS]);
        memory = fr_mul(b, r, linear);
    } else {
        memory = fr_matmul(b, fr_mul(b, r, s.h), gate(b, l, weights, 2));
    }
    fr_val n = clip_and_activate(b, l, fr_add(b, gate(b, l, a, 2), memory), attrs->g);
    return (state){.h = fr_add(b, fr_mul(b, fr_one_minus(b, z), n), fr_mul(b, z, s.h))};
}

static fr_val lstm_gate(fr_builder *b, const layer *l, fr_val sums, int index, fr_val c) {
    fr_val sum = gate(b, l, sums, index), peepholes = l->in[FR_RECURRENT_PEEPHOLES];
    if (peepholes) sum = fr_add(b, sum, fr_mul(b, gate(b, l, peepholes, index), c));
    return clip_and_activate(b, l, sum, l->attrs->f);
}

static state lstm_cell(fr_builder *b, const layer *l, fr_val a, state s) {
    fr_val sums = fr_add(b, a, fr_matmul(b, s.h, l->in[FR_RECURRENT_R]));
    fr_val input = lstm_gate(b, l, sums, 0, s.c);
    fr_val keep = l->attrs->coupled_gates ? fr_one_minus(b, input) : lstm_gate(b, l, sums, 2, s.c);
    fr_val update = clip_and_activate(b, l, gate(b, l, sums, 3), l->attrs->g);
    fr_val c = fr_add(b, fr_mul(b, keep, s.c), fr_mul(b, input, update));
    fr_val h = fr_mul(b, lstm_gate(b, l, sums, 1, c), fr_activate(b, c, l->attrs->h));
    fr_val projection = l->in[FR_RECURRENT_PROJECTION];
    return (state){projection ? fr_matmul(b, h, projection) : h, c};
}

static state (*const cells[])(fr_builder *b, const layer *l, fr_val a, state s) = {
    [FR_RNN] = rnn_cell, [FR_GRU] = gru_cell, [FR_LSTM] = lstm_cell};

/* ---- The expansion. */

static bool has_direction_axis(int operand) {
    return operand != FR_RECURRENT_X && operand != FR_RECURRENT_LENGTHS;
}

static int direction_count(const fr_recurrent_attrs *attrs) {
    return attrs->direction == FR_BOTH_DIRECTIONS ? 2 : 1;
}

static fr_dim hidden_size(fr_builder *b, const fr_recurrent_attrs *attrs, fr_val weights) {
    return fr_divide_evenly(b, fr_extent(weights, -1), fr_int(b, fr_gate_count(attrs->cell)),
                            "the gates' total size");
}

static layer layer_of(fr_builder *b, const fr_node *n, int direction) {
    layer l = {.attrs = n->attrs, .hidden = hidden_size(b, n->attrs, n->in[FR_RECURRENT_R])};
    for (int i = 0; i < FR_RECURRENT_OPERANDS; i++) {
        if (!n->in[i]) continue;
        l.in[i] = fr_widen(b, n->in[i]);
        if (has_direction_axis(i)) l.in[i] = fr_pick(b, l.in[i], 0, fr_int(b, direction));
    }
    return l;
}

static fr_val initial_state(fr_builder *b, const layer *l, int operand, fr_dim size) {
    fr_val x = l->in[FR_RECURRENT_X];
    if (l->in[operand]) return l->in[operand];
    return fr_full(b, fr_dtype_of(x), FR_SHAPE(fr_extent(x, 1), size), 0);
}

static fr_recurrence run_direction(fr_builder *b, const layer *l, bool backward) {
    bool lstm = l->attrs->cell == FR_LSTM;
    fr_val x = l->in[FR_RECURRENT_X], lengths = l->in[FR_RECURRENT_LENGTHS];
    fr_dim steps = fr_extent(x, 0);
    fr_val inputs =
        fr_scale_shift(b, fr_matmul(b, x, l->in[FR_RECURRENT_W]), NULL, l->in[FR_RECURRENT_BIAS]);
    state s = {initial_state(b, l, FR_RECURRENT_H, fr_extent(l->in[FR_RECURRENT_R], 0)),
               lstm ? initial_state(b, l, FR_RECURRENT_C, l->hidden) : NULL};

    fr_loop loop = fr_loop_begin(b, steps);
    s.h = fr_loop_carry(b, &loop, s.h, 0);
    if (lstm) s.c = fr_loop_carry(b, &loop, s.c, 0);
    fr_dim t = backward ? fr_dim_sub(fr_dim_addi(steps, -1), loop.attrs.index) : loop.attrs.index;
    state next = cells[l->attrs->cell](b, l, fr_pick(b, inputs, 0, t), s);
    fr_val y = next.h;
    if (lengths) {
        fr_val live = fr_lt(b, fr_from_size(b, t), fr_along(b, lengths, 0, 2));
        y = fr_select_or(b, live, y, 0);
        next.h = fr_select(b, live, next.h, s.h);
        if (lstm) next.c = fr_select(b, live, next.c, s.c);
    }
    int carried = lstm ? 2 : 1;
    fr_val results[] = {next.h, next.c, NULL};
    results[carried] = y;
    fr_node *node = fr_loop_end(b, &loop, NULL, NULL, carried + 1, results);

    y = fr_result(b, node, carried);
    return (fr_recurrence){fr_unsqueeze(b, backward ? fr_flip(b, y, 0) : y, FR_AXIS(2)),
                           fr_unsqueeze(b, fr_result(b, node, 0), FR_AXIS(0)),
                           lstm ? fr_unsqueeze(b, fr_result(b, node, 1), FR_AXIS(0)) : NULL};
}

static void recurrent_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_recurrent_attrs *attrs = n->attrs;
    layer first = layer_of(b, n, 0);
    fr_recurrence r = run_direction(b, &first, attrs->direction == FR_BACKWARD);
    if (attrs->direction == FR_BOTH_DIRECTIONS) {
        layer second = layer_of(b, n, 1);
        r = fr_join_directions(b, r, run_direction(b, &second, true));
    }
    fr_dtype dtype = fr_dtype_of(n->in[FR_RECURRENT_X]);
    out[0] = fr_cast(b, r.y, dtype);
    out[1] = fr_cast(b, r.h, dtype);
    if (r.c) out[2] = fr_cast(b, r.c, dtype);
}

/* ---- The operator. */

static bool operands_suit_cell(const fr_node *n) {
    const fr_recurrent_attrs *attrs = n->attrs;
    bool lstm_only =
        n->in[FR_RECURRENT_C] || n->in[FR_RECURRENT_PEEPHOLES] || n->in[FR_RECURRENT_PROJECTION];
    bool resets_late = attrs->cell == FR_GRU && attrs->linear_before_reset;
    return (!lstm_only || attrs->cell == FR_LSTM) &&
           (!n->in[FR_RECURRENT_RESET_BIAS] || resets_late);
}

static void recurrent_infer(fr_builder *b, fr_node *n) {
    const fr_recurrent_attrs *attrs = n->attrs;
    if (!fr_expect(b, n->n_in == FR_RECURRENT_OPERANDS && operands_suit_cell(n),
                   "the operands do not suit the cell"))
        return;
    fr_val x = n->in[FR_RECURRENT_X], r = n->in[FR_RECURRENT_R];
    if (!fr_expect_float(b, x, "the input") || !fr_expect_rank(b, x, "the input", 3) ||
        !fr_expect_rank(b, n->in[FR_RECURRENT_W], "the input weights", 3) ||
        !fr_expect_rank(b, r, "the recurrent weights", 3))
        return;
    fr_dim directions = fr_int(b, direction_count(attrs)), batch = fr_extent(x, 1);
    fr_dim columns = fr_extent(r, 2), hidden = hidden_size(b, attrs, r);
    fr_dim width = n->in[FR_RECURRENT_PROJECTION] ? fr_extent(r, 1) : hidden;
    const struct {
        const char *name;
        fr_shape shape;
    } operands[FR_RECURRENT_OPERANDS] = {
        {"the input", x->type.shape},
        {"the transposed input weights", FR_SHAPE(directions, fr_extent(x, 2), columns)},
        {"the transposed recurrent weights", FR_SHAPE(directions, width, columns)},
        {"the bias", FR_SHAPE(directions, columns)},
        {"the reset bias", FR_SHAPE(directions, hidden)},
        {"the sequence lengths", FR_SHAPE(batch)},
        {"the initial state", FR_SHAPE(directions, batch, width)},
        {"the initial cell state", FR_SHAPE(directions, batch, hidden)},
        {"the peepholes", FR_SHAPE(directions, fr_dim_muli(hidden, 3))},
        {"the projection", FR_SHAPE(directions, hidden, width)},
    };
    fr_dtype dtype = fr_dtype_of(x);
    for (int i = 0; i < FR_RECURRENT_OPERANDS; i++) {
        if (!n->in[i]) continue;
        fr_expect_dtype(b, n->in[i], operands[i].name, i == FR_RECURRENT_LENGTHS ? FR_I64 : dtype);
        fr_expect_shape(b, n->in[i], operands[i].name, operands[i].shape);
    }
    fr_add_result(b, n, (fr_type){dtype, FR_SHAPE(fr_extent(x, 0), batch, directions, width)});
    fr_add_result(b, n, (fr_type){dtype, operands[FR_RECURRENT_H].shape});
    if (attrs->cell == FR_LSTM)
        fr_add_result(b, n, (fr_type){dtype, operands[FR_RECURRENT_C].shape});
}

static const char *const cell_names[] = {"rnn", "gru", "lstm", NULL};
static const char *const direction_names[] = {"forward", "backward", "both", NULL};

#define ACTIVATION_FIELD(name, member, part, kind, names)                                          \
    {                                                                                              \
        name, FR_FIELD_##kind,                                                                     \
            offsetof(fr_recurrent_attrs, member) + offsetof(fr_activation, part), names            \
    }
#define ACTIVATION_FIELDS(member)                                                                  \
    ACTIVATION_FIELD(#member, member, kind, ENUM, fr_activation_names),                            \
        ACTIVATION_FIELD(#member "_alpha", member, alpha, FLOAT, NULL),                            \
        ACTIVATION_FIELD(#member "_beta", member, beta, FLOAT, NULL)

const fr_op fr_op_recurrent = {
    .name = "recurrent",
    FR_ATTRS(fr_recurrent_attrs, FR_ENUM_FIELD(fr_recurrent_attrs, cell, cell_names),
             FR_ENUM_FIELD(fr_recurrent_attrs, direction, direction_names), ACTIVATION_FIELDS(f),
             ACTIVATION_FIELDS(g), ACTIVATION_FIELDS(h), FR_FIELD(fr_recurrent_attrs, clip, FLOAT),
             FR_FIELD(fr_recurrent_attrs, linear_before_reset, BOOL),
             FR_FIELD(fr_recurrent_attrs, coupled_gates, BOOL)),
    .infer = recurrent_infer,
    .expand = recurrent_expand,
};

fr_recurrent_attrs fr_recurrent_defaults(fr_cell cell, fr_direction direction) {
    return (fr_recurrent_attrs){.cell = cell,
                                .direction = direction,
                                .f = {.kind = cell == FR_RNN ? FR_TANH : FR_SIGMOID},
                                .g = {.kind = FR_TANH},
                                .h = {.kind = FR_TANH}};
}

void fr_recurrent_set_biases(fr_builder *b, const fr_recurrent_attrs *attrs, fr_val input_bias,
                             fr_val state_bias, fr_val in[FR_RECURRENT_OPERANDS]) {
    if (!fr_expect_rank(b, state_bias, "the bias", 2)) return;
    if (attrs->cell == FR_GRU && attrs->linear_before_reset) {
        fr_dim hidden = hidden_size(b, attrs, state_bias);
        in[FR_RECURRENT_RESET_BIAS] = gates(b, hidden, state_bias, 2, 1);
        state_bias = fr_pad_axis(b, gates(b, hidden, state_bias, 0, 2), 1, fr_int(b, 0), hidden, 0);
    }
    in[FR_RECURRENT_BIAS] = fr_add(b, input_bias, state_bias);
}

fr_recurrence fr_recurrent(fr_builder *b, const fr_val in[FR_RECURRENT_OPERANDS],
                           fr_recurrent_attrs attrs) {
    fr_node *n =
        fr_add_node(b, fr_node_new(b, &fr_op_recurrent, &attrs, FR_RECURRENT_OPERANDS, in));
    return (fr_recurrence){fr_result(b, n, 0), fr_result(b, n, 1),
                           attrs.cell == FR_LSTM ? fr_result(b, n, 2) : NULL};
}

void fr_recurrent_direction(fr_builder *b, const fr_val in[FR_RECURRENT_OPERANDS], int direction,
                            fr_val part[FR_RECURRENT_OPERANDS]) {
    for (int i = 0; i < FR_RECURRENT_OPERANDS; i++) {
        part[i] = in[i];
        if (!in[i] || !has_direction_axis(i) ||
            !fr_expect_rank_within(b, in[i], "an operand", 2, 3))
            continue;
        fr_require_equal(b, fr_extent(in[i], 0), fr_int(b, 2), "the numbers of directions");
        part[i] = fr_narrow(b, in[i], 0, fr_int(b, direction), fr_int(b, 1));
    }
}

fr_recurrence fr_join_directions(fr_builder *b, fr_recurrence forward, fr_recurrence backward) {
    return (fr_recurrence){fr_concat(b, 2, (fr_val[]){forward.y, backward.y}, 2),
                           fr_concat(b, 2, (fr_val[]){forward.h, backward.h}, 0),
                           forward.c ? fr_concat(b, 2, (fr_val[]){forward.c, backward.c}, 0)
                                     : NULL};
}
