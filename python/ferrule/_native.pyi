from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

from ._options import RunOptions

_Snapshot: TypeAlias = tuple[bytes, bytes | None, tuple[bytes, ...]]

version: str

def compile(source: bytes, output: bytes, target: str | None, winograd: bool, /) -> None: ...

class Session:
    def __init__(
        self,
        source: bytes | _Snapshot,
        is_path: bool,
        target: str | None,
        winograd: bool,
        threads: int,
        keeps_memory: bool,
        seed: int | None,
    ) -> None: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]: ...
    def _ports(self, kind: int, /) -> list[tuple[str, int, list[int | str | None]]]: ...
    def _notes(self) -> list[tuple[str, str, str]]: ...
    def _snapshot(self) -> _Snapshot: ...
