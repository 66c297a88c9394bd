"""Builds one model with many variants of an operator, since each model costs a compile."""

import ferrule
import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator


class Model:
    """Every node's results are outputs. A size that is a string is dynamic."""

    def __init__(self, opset=22, target=None):
        self.opset, self.target = opset, target
        self.rng = np.random.default_rng(0)
        self.inputs, self.makers, self.constants, self.nodes = [], {}, [], []
        self.labels = {}
        self.types = {}  # of the outputs whose element type ONNX Runtime cannot infer

    def input(self, *shape, dtype=np.float32, scale=1.0, make=None):
        """`make` takes the shape and all the sizes, and gives the contents."""
        name = f"input{len(self.inputs)}"
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))

        def maker(sizes):
            actual = [sizes.get(size, size) for size in shape]
            if make:
                return np.asarray(make(actual, sizes)).astype(dtype).reshape(actual)
            return self.random(actual, dtype, scale)

        self.makers[name] = maker
        return name

    def integers(self, *shape, low=0, high, dtype=np.int64):
        """An input from `low` up to `high`, which may be the name of a size."""

        def make(actual, sizes):
            return self.rng.integers(low, sizes.get(high, high), actual)

        return self.input(*shape, dtype=dtype, make=make)

    def random(self, shape, dtype=np.float32, scale=1.0):
        if np.issubdtype(dtype, np.integer):
            limits = np.iinfo(dtype)
            return np.asarray(self.rng.integers(limits.min, limits.max, shape, dtype, True))
        return np.asarray(scale * self.rng.standard_normal(shape)).astype(dtype)

    def constant(self, value, dtype=None):
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def floats(self, value):
        return self.constant(value, np.float32)

    def weights(self, *shape, dtype=np.float32, scale=1.0):
        return self.constant(self.random(shape, dtype, scale))

    def node(self, operator, *operands, results=1, hidden=(), **attributes):
        """Results whose numbers are in `hidden` are not outputs."""
        names = [f"result{len(self.nodes)}_{i}" for i in range(results)]
        domain, _, operator = operator.rpartition(".")
        self.nodes.append(helper.make_node(operator, operands, names, domain=domain, **attributes))
        for i, name in enumerate(names):
            if i not in hidden:
                self.labels[name] = f"{name} of {operator}{operands} {attributes}"
        return names[0] if results == 1 else names

    def proto(self):
        outputs = [
            helper.make_tensor_value_info(name, self.types[name], None)
            if name in self.types
            else helper.make_empty_tensor_value_info(name)
            for name in self.labels
        ]
        graph = helper.make_graph(self.nodes, "variants", self.inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11)

    def session(self, threads=0):
        options = ferrule.SessionOptions()
        options.intra_op_num_threads = threads
        if self.target:
            options.add_session_config_entry("ferrule.target", self.target)
        return ferrule.InferenceSession(self.proto().SerializeToString(), options)

    def feed(self, **sizes):
        return {name: make(sizes) for name, make in self.makers.items()}

    def onnxruntime(self):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.proto().SerializeToString(), options)

    def standard(self):
        return ReferenceEvaluator(self.proto())

    def check(self, *all_sizes, against=None, rtol=1e-4, atol=1e-5):
        """Compares with ONNX Runtime, or with `against`: a session, or a function of the inputs."""
        ours, theirs = self.session(), against or self.onnxruntime()
        for sizes in all_sizes or [{}]:
            feed = self.feed(**sizes)
            expected = theirs(*feed.values()) if callable(theirs) else theirs.run(None, feed)
            results = zip(self.labels.values(), ours.run(None, feed), expected, strict=True)
            for label, got, want in results:
                assert_close(got, want, rtol, atol, f"{label} at {sizes}")

    def check_threads(self, *all_sizes):
        """Every thread count gives the same bits."""
        alone, *others = (self.session(threads) for threads in (1, 2, 3))
        for sizes in all_sizes:
            feed = self.feed(**sizes)
            for other in others:
                for got, want in zip(other.run(None, feed), alone.run(None, feed), strict=True):
                    np.testing.assert_array_equal(got, want)


def assert_close(got, want, rtol, atol, label):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    got, want = got.astype(np.float64), want.astype(np.float64)
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=label)
