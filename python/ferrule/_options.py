"""Options, with ONNX Runtime's names. Those that cannot change a result are stored and ignored;
those that would change one, but which Ferrule lacks, raise an error.
"""

import enum
import os
import re
from dataclasses import dataclass, field
from typing import NoReturn, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _process
from ._errors import InvalidArgument, Unsupported


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class Settings(TypedDict):
    """What a session was opened with. Pickles hold it, so any new key must be NotRequired."""

    target: str | None
    winograd: bool
    threads: int
    keeps_memory: bool
    seed: int | None
    memory_limit: NotRequired[int]
    tuning: NotRequired[str | None]
    on_cpu: NotRequired[list[str]]
    max_rewrites: NotRequired[int | None]
    verify_weights: NotRequired[bool]
    weights: NotRequired[str | None]
    precision: NotRequired[str | None]
    state: NotRequired[bool]
    last_logits: NotRequired[bool]


# Ferrule's own entries: a pattern for the value, and its description for error messages.
_OWN_ENTRIES = {
    "ferrule.target": (r"[^\0]*", "a target's name"),
    "ferrule.weights": (r"\w*", "a format's name"),
    "ferrule.precision": (r"\w*", "a precision's name"),
    "ferrule.state": ("[01]", '"0" or "1"'),
    "ferrule.last_logits": ("[01]", '"0" or "1"'),
    "ferrule.winograd": ("[01]", '"0" or "1"'),
    "ferrule.tuning": (r"[^\0]*", "a path"),
    "ferrule.on_cpu": (r"[^\0]*", "names, with commas between them"),
    "ferrule.memory_limit": ("[0-9]{1,18}", "a number of bytes"),
    "ferrule.max_rewrites": ("[0-9]{1,18}", "a count"),
    "ferrule.verify_weights": ("[01]", '"0" or "1"'),
}


def _entry(config: dict[str, str], key: str) -> str:
    if key not in config:
        raise InvalidArgument(f'there is no configuration entry "{key}"')
    return config[key]


def _refuse(method: str, advice: str) -> NoReturn:
    raise Unsupported(f"Ferrule lacks {method}, and would give other results without it: {advice}")


@dataclass(kw_only=True, slots=True)
class SessionOptions:
    """How a session compiles and runs.

    The first four members and the `ferrule.*` configuration entries take effect. The other members
    are accepted for compatibility with ONNX Runtime.
    """

    intra_op_num_threads: int = 0
    """The most threads that a run uses; 0 for as many as the process has physical cores."""
    enable_cpu_mem_arena: bool = True
    """Whether the workspace is kept from one run to the next."""
    enable_profiling: bool = False
    """Whether each step of each run is timed, for `end_profiling` to write."""
    profile_file_prefix: str = "onnxruntime_profile_"
    """The prefix of the path that `end_profiling` writes to."""

    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _config: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str | int | os.PathLike[str]) -> None:
        """Ferrule's own keys are `ferrule.` and then `target`, `weights`, `precision`, `state`,
        `last_logits`, `winograd`, `tuning`, `on_cpu`, `memory_limit`, `max_rewrites` or
        `verify_weights`.
        """
        text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
        if key in _OWN_ENTRIES:
            pattern, meaning = _OWN_ENTRIES[key]
            if not re.fullmatch(pattern, text):
                raise InvalidArgument(f"{key} must be {meaning}, not {value!r}")
        elif key.startswith("ferrule."):
            raise InvalidArgument(f'Ferrule has no configuration entry "{key}"')
        self._config[key] = text

    def _settings(self) -> Settings:
        tuning = self._config.get("ferrule.tuning")
        on_cpu = self._config.get("ferrule.on_cpu", "").split(",")
        rewrites = self._config.get("ferrule.max_rewrites")
        return {
            "target": self._config.get("ferrule.target"),
            "winograd": self._config.get("ferrule.winograd") != "0",
            "threads": self.intra_op_num_threads,
            "keeps_memory": self.enable_cpu_mem_arena,
            "seed": _process.seed,
            "memory_limit": int(self._config.get("ferrule.memory_limit", 0)),
            "tuning": tuning and os.path.abspath(tuning),
            "on_cpu": [name.strip() for name in on_cpu if name.strip()],
            "max_rewrites": None if rewrites is None else int(rewrites),
            "verify_weights": self._config.get("ferrule.verify_weights") == "1",
            "weights": self._config.get("ferrule.weights"),
            "precision": self._config.get("ferrule.precision"),
            "state": self._config.get("ferrule.state") == "1",
            "last_logits": self._config.get("ferrule.last_logits") == "1",
        }

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Show this size in `get_inputs` and `get_outputs`. The code still accepts any size."""
        self._sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Not needed: one compile serves every size."""

    def add_initializer(self, name: str, value: object) -> None:
        _refuse("add_initializer", "put the weights in the model")

    def add_external_initializers(self, names: object, values: object) -> None:
        _refuse("add_external_initializers", "open the model by its path, beside its data")

    def register_custom_ops_library(self, path: str) -> None:
        _refuse("register_custom_ops_library", "export the model with standard operators")


@dataclass(kw_only=True, slots=True, eq=False)
class RunOptions:
    """Setting `terminate`, from any thread, stops the runs that were given this object."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _config: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _flag: NDArray[np.int32] = field(
        default_factory=lambda: np.zeros(1, np.int32), init=False, repr=False
    )

    @property
    def terminate(self) -> bool:
        return bool(self._flag[0])

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._flag[0] = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """`memory.enable_memory_arena_shrinkage` has the session trimmed after the run."""
        self._config[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

    def add_active_adapter(self, adapter: object) -> None:
        _refuse("add_active_adapter", "merge the adapter into the model")
