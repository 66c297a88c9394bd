import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from standalone import call

LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def isolation():
    """Ray also asks the name server. Where the system allows it, Ray gets no way out at all."""
    allowed = subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode == 0
    return LOOPBACK_ONLY if allowed else []


@pytest.fixture
def on_two_nodes(root, build, tmp_path):
    # Without this file, Ray asks the clouds' metadata servers where it runs, even if it is not to
    # report that.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    environment = os.environ | {
        "HOME": str(tmp_path),
        "PYTHONPATH": f"{build / 'python'}:{root / 'examples'}",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray swaps 127.0.0.1 for an outer address
    }
    script = Path(__file__).with_name("ray_cluster.py")
    words = [*isolation(), sys.executable, script, tmp_path]
    return lambda job: call(*words, job, env=environment, timeout=600)


def test_two_nodes_give_one_process_s_results_though_a_worker_is_killed(on_two_nodes, tmp_path):
    on_two_nodes("classify")
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("node-*"))) == 2
    assert not (tmp_path / "no cache").exists()
    assert_array_equal(np.load(tmp_path / "spread.npy"), np.load(tmp_path / "alone.npy"))


def test_two_nodes_time_the_tuner_s_trials_though_a_worker_is_killed(on_two_nodes, tmp_path):
    on_two_nodes("tune")
    assert (tmp_path / "killed").exists()
    assert len({line.split()[0] for line in (tmp_path / "links").read_text().splitlines()}) == 2
    records = [json.loads(line) for line in (tmp_path / "records.jsonl").read_text().splitlines()]
    assert len({record["workload"] for record in records}) > 1
    assert all(record["seconds"] > 0 for record in records if record["kind"] == "trial")
    assert_allclose(np.load(tmp_path / "spread.npy"), np.load(tmp_path / "alone.npy"), atol=1e-5)
