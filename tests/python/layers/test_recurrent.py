"""Weights and biases are of order 1, so that no gate idles at one half."""

import ferrule
import numpy as np
import pytest
from layer_model import Model

SIZES = [{"t": 4, "n": 3}, {"t": 1, "n": 1}, {"t": 6, "n": 6}]
FEATURES, HIDDEN = 3, 5
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def add_layer(m, cell, direction="forward", operands=8, lengths="", **attributes):
    ways, rows = 1 + (direction == "bidirectional"), GATES[cell] * HIDDEN
    order = slice(None, None, -1 if attributes.get("layout") else 1)
    everything = [
        m.input(*("t", "n")[order], FEATURES),
        m.weights(ways, rows, FEATURES),
        m.weights(ways, rows, HIDDEN, scale=0.7),
        m.weights(ways, 2 * rows),
        lengths,
        m.input(*(ways, "n")[order], HIDDEN),
    ]
    if cell == "LSTM":
        everything += [m.input(*(ways, "n")[order], HIDDEN), m.weights(ways, 3 * HIDDEN)]
    attributes.update(hidden_size=HIDDEN, direction=direction, results=2 + (cell == "LSTM"))
    m.node(cell, *everything[:operands], **attributes)


def ragged(m):
    def make(_, sizes):
        return (sizes["t"] + np.arange(sizes["n"])) % (sizes["t"] + 1)

    return m.input("n", dtype=np.int32, make=make)


def test_rnn():
    m = Model()
    add_layer(m, "RNN", operands=3)
    add_layer(m, "RNN", "reverse", clip=0.8)
    add_layer(m, "RNN", "bidirectional", lengths=ragged(m), activations=["Relu", "Softsign"])
    m.check(*SIZES)


def test_gru():
    m = Model()
    add_layer(m, "GRU", operands=3)
    for late in (0, 1):
        add_layer(m, "GRU", linear_before_reset=late)
    add_layer(m, "GRU", "bidirectional", lengths=ragged(m), linear_before_reset=1, clip=1.5)
    activations = {"activation_alpha": [0.3, 0.8], "activation_beta": [0.4, 1.2]}
    add_layer(m, "GRU", "reverse", activations=["HardSigmoid", "ScaledTanh"], **activations)
    m.check(*SIZES)


def test_lstm():
    m = Model()
    add_layer(m, "LSTM", operands=4)
    add_layer(m, "LSTM", "bidirectional", lengths=ragged(m))
    add_layer(m, "LSTM", "reverse", input_forget=1, clip=0.9)
    add_layer(m, "LSTM", activations=["Sigmoid", "LeakyRelu", "Elu"], activation_alpha=[0.2, 0.6])
    m.check(*SIZES)


def test_a_fixed_single_step():
    m = Model()
    operands = [m.input(1, "n", FEATURES), m.weights(1, 4, FEATURES), m.weights(1, 4, 1)]
    m.node("LSTM", *operands, "", "", m.input(1, "other", 1), hidden_size=1, results=3)
    m.check({"n": 3, "other": 3})


def test_batch_first_layout():
    m = Model()
    for cell in GATES:
        add_layer(m, cell, "bidirectional", layout=1)

    def with_steps_first(*arrays):
        plain = Model()
        for cell in GATES:
            add_layer(plain, cell, "bidirectional")
        feed = {name: x.swapaxes(0, 1) for name, x in zip(plain.makers, arrays, strict=True)}
        return [np.moveaxis(y, -2, 0) for y in plain.onnxruntime().run(None, feed)]

    m.check(*SIZES, against=with_steps_first)


def test_a_state_without_directions_is_refused():
    m = Model()
    operands = [m.input("t", "n", 1), m.weights(2, 1, 1), m.weights(2, 1, 1), "", "", m.input()]
    m.node("RNN", *operands, direction="bidirectional", activations=["Relu", "Tanh"])
    with pytest.raises(ferrule.Error, match="initial state must have rank 3"):
        m.session()


def test_a_length_beyond_the_input_is_refused():
    m = Model()
    add_layer(m, "GRU", lengths=m.integers("n", low=5, high=6, dtype=np.int32))
    with pytest.raises(ferrule.Error, match="GRU"):
        m.session().run(None, m.feed(t=4, n=2))
