/* One layer of a recurrent network: RNN, GRU or LSTM, in one direction or both.
 *
 * With a = x W + bias, split into the cell's gates in the order given, and h the previous state:
 *
 *   RNN              h' = f(a + h R)
 *   GRU   z, r, n    z = f(a_z + h R_z)       r = f(a_r + h R_r)
 *                    n = g(a_n + (r * h) R_n), or with linear_before_reset
 *                    n = g(a_n + r * (h R_n + reset_bias))
 *                    h' = (1 - z) * n + z * h
 *   LSTM  i, o, k, u i = f(a_i + h R_i + P_i * c)      k = f(a_k + h R_k + P_k * c), or 1 - i
 *                    c' = k * c + i * g(a_u + h R_u)   o = f(a_o + h R_o + P_o * c')
 *                    h' = o * h(c'), times the projection if there is one
 *
 * These are ONNX's orders; k is the forget gate. The 16-bit floats compute in float32. */
#ifndef FR_OPS_RECURRENT_H
#define FR_OPS_RECURRENT_H

#include "ops/activation.h"

typedef enum fr_cell { FR_RNN, FR_GRU, FR_LSTM } fr_cell;

/* With both, direction 0 runs forward and direction 1 backward. */
typedef enum fr_direction { FR_FORWARD, FR_BACKWARD, FR_BOTH_DIRECTIONS } fr_direction;

typedef struct fr_recurrent_attrs {
    fr_cell cell;
    fr_direction direction;
    fr_activation f, g, h;
    double clip;              /* if positive, bounds the magnitude of the arguments of f and g */
    bool linear_before_reset; /* GRU */
    bool coupled_gates;       /* LSTM: k = 1 - i */
} fr_recurrent_attrs;

/* The operands. Those after the third may be absent, and states then start at zero. `width` is
 * `hidden` unless there is a projection. Each gate takes `hidden` consecutive columns.
 *
 * Past a row's length, its state stays as it is and its output is zero. So the backward direction
 * starts at each row's own end. */
enum {
    FR_RECURRENT_X,          /* [steps, batch, features] */
    FR_RECURRENT_W,          /* [directions, features, gates * hidden] */
    FR_RECURRENT_R,          /* [directions, width, gates * hidden] */
    FR_RECURRENT_BIAS,       /* [directions, gates * hidden] */
    FR_RECURRENT_RESET_BIAS, /* [directions, hidden]; GRU with linear_before_reset */
    FR_RECURRENT_LENGTHS,    /* int64[batch] */
    FR_RECURRENT_H,          /* [directions, batch, width] */
    FR_RECURRENT_C,          /* [directions, batch, hidden]; LSTM */
    FR_RECURRENT_PEEPHOLES,  /* [directions, 3 * hidden], for i, o and k; LSTM */
    FR_RECURRENT_PROJECTION, /* [directions, hidden, width]; LSTM */
    FR_RECURRENT_OPERANDS
};

/* The node's results, in order. */
typedef struct fr_recurrence {
    fr_val y; /* [steps, batch, directions, width] */
    fr_val h; /* the last state, shaped like FR_RECURRENT_H */
    fr_val c; /* the last cell state; LSTM only */
} fr_recurrence;

static inline int fr_gate_count(fr_cell cell) {
    return cell == FR_LSTM ? 4 : cell == FR_GRU ? 3 : 1;
}

/* The attributes of a plain layer: the standard activations, and no clipping or other option. */
fr_recurrent_attrs fr_recurrent_defaults(fr_cell cell, fr_direction direction);

/* Sets the two bias operands from the biases that files keep: one for x W and one for h R, each
 * [directions, gates * hidden]. */
void fr_recurrent_set_biases(fr_builder *b, const fr_recurrent_attrs *attrs, fr_val input_bias,
                             fr_val state_bias, fr_val in[FR_RECURRENT_OPERANDS]);

fr_recurrence fr_recurrent(fr_builder *b, const fr_val in[FR_RECURRENT_OPERANDS],
                           fr_recurrent_attrs attrs);

/* Extracts one direction's operands from those of a bidirectional layer. */
void fr_recurrent_direction(fr_builder *b, const fr_val in[FR_RECURRENT_OPERANDS], int direction,
                            fr_val part[FR_RECURRENT_OPERANDS]);

/* Joins the results of a forward and a backward layer into those of a bidirectional one. */
fr_recurrence fr_join_directions(fr_builder *b, fr_recurrence forward, fr_recurrence backward);

#endif
