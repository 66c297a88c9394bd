import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build():
    return Path(os.environ["FERRULE_TEST_BUILD"]).resolve()


@pytest.fixture
def run(tmp_path):
    """Runs a program in the test's folder, with an empty cache. Returns its output and errors."""

    def run(*words, status=0, **variables):
        variables = {"FERRULE_CACHE_DIR": tmp_path / "cache"} | variables
        done = subprocess.run(
            words,
            cwd=tmp_path,
            env=os.environ | {name: str(value) for name, value in variables.items()},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run
