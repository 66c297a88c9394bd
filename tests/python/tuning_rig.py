"""A stand-in C compiler that doctors kernels, so that a search's outcome does not depend on timing.

The first build of a search is of the untuned model, and the kernels of later builds are candidates.
"""

import json
import os
import warnings
from contextlib import contextmanager

import ferrule
import pytest

SLOW = "for (volatile int i = 0; i < 300000; i++) continue;"
CRASH = "__builtin_trap();"
HANG = "for (volatile int i = 1; i;) continue;"
WRONG = "return 0;"
SYNTAX_ERROR = "not C;"

COMPILER = r"""#!/bin/sh
here=$(dirname "$0")
side=untuned
[ -e "$here/linked" ] && side=candidates
for word; do
    case $word in
    *.c) sed -i "/^\(static\|FR_GENERAL_PART\) int k.*_run(.*) {\$/r $here/$side" "$word" ;;
    -shared) touch "$here/linked" ;;
    esac
done
exec cc "$@" -O0
"""


def where(macro, code):
    """Only in the templates that have the macro."""
    return f"#ifdef {macro}\n{code}\n#endif"


@contextmanager
def doctored(folder, untuned="", candidates=""):
    """The texts go at the start of each template's kernel. It serves one search."""
    folder = folder / "compiler"
    folder.mkdir(exist_ok=True)
    (folder / "linked").unlink(missing_ok=True)
    (folder / "untuned").write_text(f"{untuned}\n")
    (folder / "candidates").write_text(f"{candidates}\n")
    (folder / "cc").write_text(COMPILER)
    (folder / "cc").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FERRULE_CC", str(folder / "cc"))
        yield


def tune_until(done, model, records, untuned=SLOW, candidates="", **options):
    """Resumes with longer and longer budgets, for a slow machine, until a report will do."""
    for budget in (2, 5, 15, 60):
        with doctored(records.parent, untuned, candidates), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            report = ferrule.tune(model, records, budget, threads=1, **options)
        if done(report):
            return report
    raise AssertionError(f"the search ended with {report}")


def tune_recurrent_layers(model, records, layers):
    """Until each has a winner. Returns a session that follows the records."""

    def done(report):
        return sum(winner.workload.startswith("recurrent") for winner in report.winners) == layers

    report = tune_until(done, model, records, where("GATES", SLOW))
    session = open_tuned(model, records)
    assert records_used(session) == len(report.winners)
    return session


def open_tuned(model, records):
    options = ferrule.SessionOptions(intra_op_num_threads=1)
    options.add_session_config_entry("ferrule.tuning", os.fspath(records))
    return ferrule.InferenceSession(model, options)


def records_used(session):
    return next(int(value) for _, key, value in session._notes() if key == "tuning_records")


def lines(records, kind):
    every = map(json.loads, records.read_text().splitlines())
    return [line for line in every if line["kind"] == kind]
