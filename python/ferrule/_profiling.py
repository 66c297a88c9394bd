"""`enable_profiling`: a Chrome trace of a session's runs, named and laid out as ONNX Runtime's."""

import os
import weakref
from datetime import datetime

from . import _native

_finalizers: "weakref.WeakKeyDictionary[_native.Session, weakref.finalize[..., _native.Session]]"
_finalizers = weakref.WeakKeyDictionary()


def _write(trace: object, name: str, path: str, process: int) -> str:
    if os.getpid() != process:  # a forked child must not overwrite its parent's
        return ""
    _native.write_trace(trace, os.fsencode(path))
    return name


def start(session: _native.Session, prefix: str) -> None:
    """The file is written by `end`, or else when the session or the process ends."""
    name = f"{prefix}_{datetime.now().astimezone():%Y-%m-%d_%H-%M-%S_%f}.json"
    _finalizers[session] = weakref.finalize(
        session, _write, session._start_trace(), name, os.path.abspath(name), os.getpid()
    )


def end(session: _native.Session) -> str:
    """Return the file's name, or nothing if the session is not being profiled."""
    finalizer = _finalizers.pop(session, None)
    session._stop_trace()
    return str(finalizer() or "") if finalizer else ""
