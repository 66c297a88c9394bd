"""usage: python -m ferrule {SCRIPT | -m MODULE | -c CODE} [ARGUMENT ...]

Runs a Python program with Ferrule in the place of onnxruntime, in its child processes too.
"""

import os
import sys

STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")


def interpreter_options() -> list[str]:
    """What preceded `-m ferrule`, which may also be written `-mferrule` or `-um ferrule`."""
    *options, last = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if last == "ferrule":
        last = options.pop()
    flags = last.partition("m")[0]
    return options if flags == "-" else [*options, flags]


def main() -> None:
    """Become the interpreter that runs the program, so that it starts exactly as it would alone."""
    words = sys.argv[1:]
    if words[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    if not words or (words[0].startswith("-") and words[0] not in ("-", "-m", "-c")):
        print(__doc__, end="", file=sys.stderr)
        sys.exit(2)
    if sys.flags.ignore_environment or sys.flags.no_site:
        sys.exit("ferrule: with -E, -I or -S, the program must call ferrule.patch_onnxruntime()")
    path = os.pathsep.join(filter(None, [STARTUP, os.environ.get("PYTHONPATH")]))
    command = [sys.executable, *interpreter_options(), *words]
    os.execve(sys.executable, command, os.environ | {"PYTHONPATH": path})


if __name__ == "__main__":
    main()
