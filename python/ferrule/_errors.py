"""The exceptions, and the statuses of the C library that they stand for."""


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
    9: CompilerError,
    10: Unsupported,
    11: Cancelled,
    12: Unsupported,
}
