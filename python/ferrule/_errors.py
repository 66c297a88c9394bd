"""The exceptions, and the statuses of the C library that they stand for."""

import inspect
import warnings


class Error(Exception):
    """The base of all that Ferrule raises."""


class InvalidArgument(Error, ValueError):
    """An input has the wrong name, type, shape or contents, or an option is wrong."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class InvalidModel(Error):
    """A file is damaged, or its operands do not fit together."""


class Unsupported(Error, NotImplementedError):
    """A valid model needs something that Ferrule, or this machine, lacks."""


class LimitExceeded(Error):
    """A model or an input is past a stated limit, or past the session's `ferrule.memory_limit`."""


class CompilerError(Error):
    """The C compiler is missing, or failed."""


class Cancelled(Error):
    """The run was stopped through `RunOptions.terminate`."""


# By fr_status. Any other status raises Error itself.
BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgument,
    2: FileError,
    3: InvalidModel,
    4: Unsupported,
    5: InvalidModel,
    6: InvalidArgument,
    7: LimitExceeded,
    9: CompilerError,
    10: Unsupported,
    11: Cancelled,
    12: Unsupported,
}


def warn(message: str) -> None:
    """Issue a warning that points at the line that called into the package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
