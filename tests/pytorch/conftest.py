import pytest
import torch


def pytest_addoption(parser):
    parser.addoption(
        "--sweep-target",
        default="reference",
        help="native sends the sweep of operators through generated code, which takes minutes",
    )


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FERRULE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
