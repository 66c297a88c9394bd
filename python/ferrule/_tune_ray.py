"""Spreads the tuner's trials over a Ray cluster: a worker on each node builds and times them.

A worker takes all of its node's CPUs, so that no other task disturbs its timings. One that is
killed is started again, and its trial with it. One that cannot serve, because it has another
processor or no C compiler, is left out with a warning.
"""

import os
import queue
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from . import _native
from ._errors import FileError, warn
from ._options import Settings
from ._tune import Input

START_SECONDS = 30  # a node that stays busy for longer is left out
CLOSE_SECONDS = 5
RETRIES = 2


class Worker:
    """A Ray actor. It runs fr_tune_serve on a thread, which calls `exchange` and `report`."""

    def __init__(
        self, path: bytes, model: bytes, settings: Settings, inputs: tuple[Input, ...]
    ) -> None:
        self.trials: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.results: queue.SimpleQueue[bytes | Exception] = queue.SimpleQueue()
        self.open, self.lock = True, threading.Lock()
        self.thread = threading.Thread(
            target=self._serve, args=(path, model, settings, inputs), daemon=True
        )
        self.thread.start()

    def _serve(
        self, path: bytes, model: bytes, settings: Settings, inputs: tuple[Input, ...]
    ) -> None:
        try:
            with tempfile.TemporaryDirectory() as folder:
                # The same path is better than a copy, since external data lies beside it.
                file = Path(os.fsdecode(path))
                if not (file.is_file() and file.read_bytes() == model):
                    file = Path(folder, file.name)
                    file.write_bytes(model)
                _native.tune(os.fsencode(file), None, settings, inputs, 0, 0, self)
        except Exception as error:  # it is raised in `measure`
            self.results.put(error)

    def exchange(self, result: bytes | None) -> bytes | None:
        if result is not None:
            self.results.put(result)
        return self.trials.get()

    def report(self, *members: object) -> bool:
        return self.open

    def started(self) -> None:
        """Returns once Ray has found room for this worker."""

    def measure(self, trial: bytes) -> bytes:
        with self.lock:  # a trial whose caller timed out may still be running
            self.trials.put(trial)
            result = self.results.get()
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        """Stop serving, so that the library removes its temporary files."""
        self.open = False
        self.trials.put(None)
        self.thread.join()


def _start(node: dict[str, Any], *job: object) -> Any:
    actor = ray.remote(Worker).options(
        num_cpus=node["Resources"]["CPU"],
        scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
        max_concurrency=4,
        max_restarts=RETRIES,
        max_task_retries=RETRIES,
    )
    return actor.remote(*job)


class WorkerPool:
    def __init__(self, path: bytes, settings: Settings, inputs: tuple[Input, ...]) -> None:
        start = time.monotonic()
        try:
            contents = Path(os.fsdecode(path)).read_bytes()
        except OSError as error:
            raise FileError(f'cannot read "{os.fsdecode(path)}": {error.strerror}') from error
        # Kept, since a worker that is started again needs them again.
        self.job = os.path.abspath(path), ray.put(contents), settings, ray.put(inputs)
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        self.workers = [_start(node, *self.job) for node in nodes]
        starts = [worker.started.remote() for worker in self.workers]
        ready = self._gather(starts, START_SECONDS)
        for worker, call in zip(list(self.workers), starts, strict=False):
            if call not in ready:
                self._drop(worker, f"its node stayed busy for {START_SECONDS} s")
        self.start_seconds = time.monotonic() - start

    @staticmethod
    def _gather(calls: list[Any], seconds: float) -> list[Any]:
        """Return the calls that finish within `seconds`."""
        if not calls:
            return []
        return list(ray.wait(calls, num_returns=len(calls), timeout=max(seconds, 0))[0])

    def _drop(self, worker: Any, reason: object) -> None:
        self.workers.remove(worker)
        ray.kill(worker)
        warn(f"a Ray worker is left out of the tuning: {reason}")

    def _result(self, worker: Any, call: Any) -> bytes | None:
        try:
            return bytes(ray.get(call))
        except ray.exceptions.RayError as error:
            self._drop(worker, getattr(error, "cause", None) or error)
            return None

    def measure(self, trials: list[bytes], seconds: float) -> list[bytes | None]:
        """Run one trial on each worker. Surplus trials get no result, and are retried later."""
        pairs = zip(self.workers, trials, strict=False)
        calls = {worker.measure.remote(trial): worker for worker, trial in pairs}
        ready = self._gather(list(calls), seconds)
        return [self._result(calls[call], call) if call in ready else None for call in calls]

    def close(self) -> None:
        self._gather([worker.close.remote() for worker in self.workers], CLOSE_SECONDS)
        for worker in self.workers:
            ray.kill(worker)
