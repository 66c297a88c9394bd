import os
from pathlib import Path

import ferrule
import models
import pytest


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def build():
    return Path(ferrule.__file__).parents[2]


@pytest.fixture(scope="session")
def folder_of():
    store = Path(os.environ.get("FERRULE_TEST_MODELS", ".cache/models")).absolute()
    return lambda name: models.fetch(name, store)
