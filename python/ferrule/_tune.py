"""`ferrule.tune`: the search for faster kernels."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _bridge, _native
from ._errors import InvalidArgument
from ._options import SessionOptions

if TYPE_CHECKING:
    from ._tune_ray import WorkerPool

Input = tuple[bytes, int, bytes, bytes | None]  # name, type, shape, data
MAX_RANK = 16


@dataclass(frozen=True)
class TuningWinner:
    """A kernel with a faster choice than its default. Times total all its calls in a run."""

    workload: str
    choice: str
    seconds: float
    untuned_seconds: float


@dataclass(frozen=True)
class TuningReport:
    """The state of a search. At its end `stage` is None, and `speedup` no longer an estimate."""

    stage: str | None
    elapsed: float
    threads: int
    workloads: int
    candidates: int
    rejected: int
    resumed: int
    untuned_seconds: float
    speedup: float
    winners: list[TuningWinner]


def _show(report: TuningReport) -> None:
    if getattr(sys.stderr, "isatty", bool)():
        line = (
            f"ferrule: {report.candidates} candidates, about {report.speedup:.2f}x so far; "
            f"{report.stage} ({report.elapsed:.0f} s)"
        )
        print(f"\r\x1b[K{line if report.stage else ''}", end="", file=sys.stderr, flush=True)


class _Listener:
    """What the extension module calls during a search."""

    last: TuningReport

    def __init__(
        self, progress: Callable[[TuningReport], object], pool: "WorkerPool | None"
    ) -> None:
        self.progress, self.pool = progress, pool

    def report(self, *members: Any) -> None:
        *counts, winners = members
        arguments: list[Any] = [*counts, [TuningWinner(*winner) for winner in winners]]
        self.last = TuningReport(*arguments)
        self.progress(self.last)

    def measure(self, trials: list[bytes], seconds: float) -> list[bytes | None]:
        return self.pool.measure(trials, seconds) if self.pool else []


def _path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidArgument(f"the path {path!r} has a null character")
    return encoded


def _inputs(arrays: Mapping[str, Any], shapes: Mapping[str, Sequence[int]]) -> tuple[Input, ...]:
    inputs: list[Input] = []
    for name, value in arrays.items():
        dtype, shaped, packed = _bridge.pack_input(name, value, 0, MAX_RANK, 0)
        sizes = np.array(shaped.shape, np.int64).tobytes()
        inputs.append((_bridge.encode_name(name), dtype, sizes, packed.tobytes()))
    for name, shape in shapes.items():
        if name not in arrays:
            sizes = np.array(shape, np.int64).tobytes()
            inputs.append((_bridge.encode_name(name), 0, sizes, None))
    return tuple(inputs)


def tune(
    model: str | os.PathLike[str],
    records: str | os.PathLike[str],
    budget: float = 300,
    *,
    inputs: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    threads: int | None = None,
    sess_options: SessionOptions | None = None,
    ray: bool = False,
    progress: Callable[[TuningReport], object] = _show,
) -> TuningReport:
    """Search for `budget` seconds, add what is found to the file `records`, and resume from it.

    Sizes that may vary must follow from `inputs` or `shapes`. `sess_options` gives the target, and
    the thread count unless `threads` does. With `ray`, candidates are built and timed on the nodes
    of the Ray cluster that have this machine's processor. `progress` is called several times a
    second; if it raises, or on Ctrl-C, the search stops and loses no finished measurement.
    """
    if not budget > 0:
        raise InvalidArgument(f"the budget must be a positive number of seconds, not {budget!r}")
    settings = (sess_options or SessionOptions())._settings()
    if threads is not None:
        settings["threads"] = threads
    path, given = _path(model), _inputs(inputs or {}, shapes or {})
    with ExitStack() as stack:
        pool = None
        if ray:
            from ._tune_ray import WorkerPool

            pool = stack.enter_context(closing(WorkerPool(path, settings, given)))
            budget = max(budget - pool.start_seconds, sys.float_info.min)
        listener = _Listener(progress, pool)
        workers = len(pool.workers) if pool else 0
        _native.tune(path, _path(records), settings, given, budget, workers, listener)
    return listener.last
