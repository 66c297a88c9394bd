"""Process-wide settings."""

seed: int | None = None


def set_seed(value: int) -> None:
    """Make the random operators of the sessions opened from now on repeatable."""
    global seed
    seed = int(value)


def set_default_logger_severity(level: int) -> None:
    """Accepted for ONNX Runtime's sake: Ferrule keeps no log."""


def set_default_logger_verbosity(level: int) -> None:
    """Accepted for ONNX Runtime's sake: Ferrule keeps no log."""


def disable_telemetry_events() -> None:
    """Accepted for ONNX Runtime's sake: Ferrule has no telemetry."""


def enable_telemetry_events() -> None:
    """Accepted for ONNX Runtime's sake: Ferrule has no telemetry."""


def preload_dlls(*args: object, **kwargs: object) -> None:
    """Accepted for ONNX Runtime's sake: Ferrule has no libraries to find."""
