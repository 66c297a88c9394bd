"""Seeded PyTorch programs, through both ONNX exporters and .pt2, against eager PyTorch.

    PYTHONPATH=tests/python python tests/pytorch/test_random_programs.py FIRST_SEED COUNT

An export is first run by its own runtime: ONNX Runtime, or PyTorch for a .pt2 file. Ferrule must
take every input that this runtime takes, and give eager's results or, where those differ, the
runtime's."""

import collections
import contextlib
import dataclasses
import functools
import io
import logging
import os
import re
import sys
import tempfile
import warnings
from unittest import mock

import ferrule
import onnx
import onnxruntime
import pytest
import torch
from exports import eager, run, saved
from idioms import IDIOMS
from programs import Program
from sweeps import sampled
from torch.onnx._internal.exporter._registration import ONNXRegistry

ROUTES = ["torchscript", "dynamo", "pt2"]
VERDICTS = AGREES, EXPORT_DIFFERS, NOT_RUN, NOT_EXPORTED, REFUSED, FAULT = [
    "agrees with eager",
    "export differs from eager",
    "own runtime refuses",
    "not exported",
    "known refusal",
    "fault",
]
PROGRAMS_IN_A_MODEL = 10
OPSET = 20

# The inputs that Ferrule is known to refuse, by their messages.
KNOWN_REFUSALS = [
    # A .pt2 file records the rank of each tensor, and the nodes after a squeeze were traced for
    # that rank. So an axis that was squeezed in the example must have a size of 1 in every run.
    r"\(aten\.squeeze\.dim\): cannot remove axis \d, whose size is 0",
]

# Relative to an element, plus the median element or 1. Other types must be equal.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}

# The dynamo exporter spends half of its time on building the same table of operators.
operator_table = staticmethod(functools.cache(ONNXRegistry.from_torchlib))


@dataclasses.dataclass
class Trial:
    inputs: list
    eager: list
    own: list  # the results of the export's own runtime


@dataclasses.dataclass
class Export:
    name: str
    route: str
    file: bytes | None = None
    trials: list = dataclasses.field(default_factory=list)


def difference(results, expected):
    """How two lists of tensors differ, or None."""
    if len(results) != len(expected):
        return f"{len(results)} results in place of {len(expected)}"
    for i, (got, wanted) in enumerate(zip(results, expected, strict=True)):
        tolerance, sizes = TOLERANCES.get(wanted.dtype, 0), wanted[wanted.isfinite()].double().abs()
        typical = max(1, float(sizes.median())) if len(sizes) else 1
        try:
            torch.testing.assert_close(
                got, wanted, rtol=tolerance, atol=tolerance * typical, equal_nan=True
            )
        except AssertionError as error:
            return f"result {i}: {' '.join(str(error).split())}"
    return None


# ---- Exporting.


def unless_it_fails(function, *arguments):
    """The exporters and their runtimes fail with errors of any type, and noisily."""
    with (
        contextlib.suppress(Exception),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
        torch.no_grad(),
    ):
        return function(*arguments)
    return None


def by_torchscript(program):
    file, axes = io.BytesIO(), dict(zip(program.names, program.open_axes(), strict=True))
    options = {"input_names": program.names, "dynamic_axes": axes, "opset_version": OPSET}
    with mock.patch.object(torch._C, "_jit_onnx_log"):  # it prints the graph when it fails
        torch.onnx.export(program, tuple(program.feeds[0]), file, dynamo=False, **options)
    return file.getvalue()


def by_export(program):
    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in program.open_axes())
    return torch.export.export(program, tuple(program.feeds[0]), dynamic_shapes=(shapes,))


def by_dynamo(program, captured):
    options = {"input_names": program.names, "opset_version": OPSET, "verbose": False}
    with mock.patch.object(ONNXRegistry, "from_torchlib", operator_table):
        return torch.onnx.export(captured, **options).model_proto.SerializeToString()


def onnx_runtime(file):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(file, options)


def aborts_onnx_runtime(file, inputs):
    """Its recurrent layers end the process when their batch is empty."""
    operators = {node.op_type for node in onnx.load_from_string(file).graph.node}
    return operators & {"GRU", "LSTM"} and any(x.numel() == 0 for x in inputs)


def onnx_export(name, route, file, program, expected):
    export = Export(name, route, file)
    if session := file and unless_it_fails(onnx_runtime, file):
        used = [program.names.index(port.name) for port in session.get_inputs()]
        for feed, results in expected:
            inputs = [feed[i] for i in used]
            if aborts_onnx_runtime(file, inputs):
                continue
            if own := unless_it_fails(run, session, *inputs):
                export.trials.append(Trial(inputs, results, own))
    return export


def pt2_export(name, captured, expected):
    export = Export(name, "pt2", captured and unless_it_fails(saved, captured))
    if module := export.file and unless_it_fails(captured.module):
        for feed, results in expected:
            if own := unless_it_fails(eager, module, *feed):
                export.trials.append(Trial(feed, results, own))
    return export


def exports_of(seed):
    program = Program(seed)
    name = f"seed {seed} ({program.idiom.__name__})"
    expected = [(feed, unless_it_fails(eager, program, *feed)) for feed in program.feeds]
    expected = [(feed, results) for feed, results in expected if results]
    captured = unless_it_fails(by_export, program)
    pt2 = pt2_export(name, captured, expected)
    files = {
        "torchscript": unless_it_fails(by_torchscript, program),
        "dynamo": captured and unless_it_fails(by_dynamo, program, captured),
    }
    return [*(onnx_export(name, *item, program, expected) for item in files.items()), pt2]


# ---- Many ONNX files in one model, since the C compiler is slow to start and builds equal kernels
# once.


def add_prefix(graph, prefix):
    for value in [*graph.input, *graph.output, *graph.value_info]:
        value.name = prefix + value.name
        for size in value.type.tensor_type.shape.dim:
            if size.dim_param:
                size.dim_param = prefix + size.dim_param
    for weight in graph.initializer:
        weight.name = prefix + weight.name
    for node in graph.node:
        for names in node.input, node.output:
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                add_prefix(attribute.g, prefix)


def joined(exports):
    model = onnx.ModelProto(ir_version=10, opset_import=[onnx.helper.make_opsetid("", OPSET)])
    for i, export in enumerate(exports):
        part = onnx.load_from_string(export.file)
        add_prefix(part.graph, f"part{i}_")
        model.graph.MergeFrom(part.graph)
    return model.SerializeToString()


# ---- Judging.


def faults_in(exports):
    """Runs the exports as one model. Returns a message for each that fails, by its position."""
    faults, shapes = {}, "compile"
    try:
        session = ferrule.InferenceSession(joined(exports) if exports[1:] else exports[0].file)
        for turn in range(max(len(export.trials) for export in exports)):
            trials = [export.trials[turn % len(export.trials)] for export in exports]
            inputs = [x for trial in trials for x in trial.inputs]
            shapes = [list(x.shape) for x in inputs]
            outputs = iter(run(session, *inputs))
            for i, trial in enumerate(trials):
                results = [next(outputs) for _ in trial.own]
                if (fault := difference(results, trial.eager)) and difference(results, trial.own):
                    faults.setdefault(i, f"{[list(x.shape) for x in trial.inputs]}: {fault}")
    except ferrule.Error as error:
        if not exports[1:]:
            return faults or {0: f"{shapes}: {error}"}
        half = len(exports) // 2
        later = {half + i: fault for i, fault in faults_in(exports[half:]).items()}
        return faults_in(exports[:half]) | later or {0: f"only beside others: {error}"}
    return faults


def verdict_if_right(export):
    if not export.trials:
        return NOT_RUN if export.file else NOT_EXPORTED
    differs = any(difference(trial.own, trial.eager) for trial in export.trials)
    return EXPORT_DIFFERS if differs else AGREES


def judge(seeds):
    """Returns the count of each (route, verdict), and a message for each fault."""
    exports = [export for seed in seeds for export in exports_of(seed)]
    counts = collections.Counter((export.route, verdict_if_right(export)) for export in exports)
    runnable, messages = [export for export in exports if export.trials], []
    models = [[export] for export in runnable if export.route == "pt2"]
    models.append([export for export in runnable if export.route != "pt2"])
    for model in filter(None, models):
        for i, fault in faults_in(model).items():
            export = model[i]
            is_known = any(re.search(pattern, fault) for pattern in KNOWN_REFUSALS)
            counts[export.route, verdict_if_right(export)] -= 1
            counts[export.route, REFUSED if is_known else FAULT] += 1
            if not is_known:
                messages.append(f"{export.name}, {export.route}, {fault}")
    return counts, messages


@pytest.mark.parametrize("first", sampled(range(4), quick=[0]))
def test_random_programs(first):
    """Takes about one idiom of each family. An exporter that stops working must not pass."""
    seeds = range(first, len(IDIOMS), 11)
    counts, messages = judge(seeds)
    assert not messages, "\n".join(messages)
    assert all(counts[route, AGREES] >= len(seeds) / 3 for route in ROUTES), counts


def search(first, count):
    torch.set_num_threads(1)
    logging.disable(logging.CRITICAL)
    totals = collections.Counter()
    for start in range(first, first + count, PROGRAMS_IN_A_MODEL):
        seeds = range(start, min(start + PROGRAMS_IN_A_MODEL, first + count))
        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch.dict(os.environ, FERRULE_CACHE_DIR=cache),
        ):
            counts, messages = judge(seeds)
        totals.update(counts)
        print(
            *messages, f"seeds {start} to {seeds[-1]}: {len(messages)} failed", sep="\n", flush=True
        )
    for route in ROUTES:
        print(f"{route}:", ", ".join(f"{totals[route, each]} {each}" for each in VERDICTS))
    return sum(totals[route, FAULT] for route in ROUTES)


if __name__ == "__main__":
    sys.exit(search(*map(int, sys.argv[1:])) > 0)
