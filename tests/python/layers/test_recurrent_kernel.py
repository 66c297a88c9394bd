"""The CPU's recurrent kernel, at sizes below, at and past each vector, group and tile.

Every gate's argument is of order 1, so that a swapped gate or a misplaced bias shows."""

import numpy as np
import pytest
from layer_model import Model

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES = 7
BATCHES = [{"t": 3, "n": n} for n in range(1, 10)] + [{"t": 1, "n": 17}, {"t": 24, "n": 2}]


def add_layer(m, cell, hidden, direction="forward", batch="n", ragged=False, **attributes):
    ways, rows = 1 + (direction == "bidirectional"), GATES[cell] * hidden

    def lengths(shape, sizes):
        return (sizes["t"] + np.arange(shape[0])) % (sizes["t"] + 1)

    states = [m.input(ways, batch, hidden) for _ in range(1 + (cell == "LSTM"))]
    m.node(
        cell,
        m.input("t", batch, FEATURES),
        m.weights(ways, rows, FEATURES, scale=0.4),
        m.weights(ways, rows, hidden, scale=hidden**-0.5),
        m.weights(ways, 2 * rows, scale=0.7),
        m.input(batch, dtype=np.int32, make=lengths) if ragged else "",
        *states,
        hidden_size=hidden,
        direction=direction,
        results=1 + len(states),
        **attributes,
    )


def test_every_cell_and_batch(target):
    m = Model(target=target)
    add_layer(m, "LSTM", 49, "bidirectional", ragged=True)
    add_layer(m, "GRU", 64, "reverse", linear_before_reset=1)
    add_layer(m, "GRU", 33, "bidirectional", ragged=True)
    add_layer(m, "RNN", 15, "bidirectional")
    m.check(*BATCHES)


@pytest.mark.parametrize("hidden", [1, 16, 17, 100])
def test_fixed_batches(hidden):
    m = Model()
    add_layer(m, "LSTM", hidden, batch=1)
    add_layer(m, "GRU", hidden, "bidirectional", batch=1, linear_before_reset=1)
    add_layer(m, "GRU", hidden, batch=2, activations=["HardSigmoid", "Tanh"])
    add_layer(m, "RNN", hidden, "reverse", batch=11, ragged=True, activations=["Relu"])
    m.check({"t": 1}, {"t": 6})


def test_threads_do_not_change_a_bit():
    """Threads take directions, or rows, or parts of the units of each step."""
    m = Model()
    add_layer(m, "LSTM", 150, ragged=True)
    add_layer(m, "GRU", 260)
    add_layer(m, "GRU", 40, "bidirectional", linear_before_reset=1)
    sizes = [{"t": 20, "n": n} for n in (1, 3, 13)]
    m.check(*sizes)
    m.check_threads(*sizes)


def test_weights_that_are_inputs():
    m = Model()
    weights = [m.input(2, 60, FEATURES, scale=0.4), m.input(2, 60, 20, scale=0.2), m.input(2, 120)]
    attributes = {"direction": "bidirectional", "hidden_size": 20, "linear_before_reset": 1}
    m.node("GRU", m.input("t", "n", FEATURES), *weights, results=2, **attributes)
    m.node("GRU", m.input("t", "n", FEATURES), *weights[:2], results=2, hidden=[0], **attributes)
    m.check({"t": 5, "n": 3})


def test_no_steps_leave_the_state():
    m = Model()
    add_layer(m, "LSTM", 20)
    feed = m.feed(t=0, n=3)
    y, *last = m.session().run(None, feed)
    assert y.shape == (0, 1, 3, 20)
    np.testing.assert_array_equal(last, list(feed.values())[:2])
