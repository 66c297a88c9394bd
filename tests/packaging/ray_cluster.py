"""Runs a job on two nodes, and kills a worker part-way.

usage: ray_cluster.py FOLDER JOB. test_ray.py gives it the environment that keeps Ray to this
machine.
"""

import os
import signal
import sys
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

import ferrule
import numpy as np
import ray
import ray_batches
from ray.cluster_utils import Cluster

FOLDER = Path(sys.argv[1])
LOOPBACK = "127.0.0.1"
MODEL = ray_batches.DIGITS / "digits.onnx"
IMAGES = np.random.default_rng(0).random((4096, 1, 8, 8), np.float32)

# Notes the node and the worker of each link. The first worker to reach its third is killed.
MORTAL_COMPILER = """#!/bin/sh
cd "$(dirname "$0")"
case "$*" in *-shared*)
    echo "$RAY_RAYLET_PID $PPID" >> links
    [ "$(grep -c " $PPID$" links)" = 3 ] && mkdir killed 2> /dev/null && kill -9 $PPID
esac
exec cc "$@" -O0
"""


@contextmanager
def two_nodes(**environment):
    """Only the nodes get the environment."""
    node = {"num_cpus": 1, "node_ip_address": LOOPBACK, "object_store_memory": 100 << 20}
    own, cluster = dict(os.environ), Cluster()
    try:
        os.environ |= environment
        cluster.add_node(include_dashboard=False, **node)
        cluster.add_node(**node)
        for name in environment:
            del os.environ[name]
        os.environ |= own
        ray.init(cluster.address, _node_ip_address=LOOPBACK)
        assert [peer["NodeManagerAddress"] for peer in ray.nodes()] == [LOOPBACK] * 2
        yield
    finally:
        ray.shutdown()
        cluster.shutdown()


class Mortal(ray_batches.Classifier):
    """Notes which node did a batch. The first worker to reach its third batch is killed."""

    batches = 0

    def __call__(self, batch):
        self.batches += 1
        if self.batches == 3 and not (FOLDER / "killed").exists():
            (FOLDER / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        (FOLDER / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        return super().__call__(batch)


def classify():
    """examples/ray_batches.py, on nodes that have no compiler."""
    session = ferrule.InferenceSession(MODEL)
    np.save(FOLDER / "alone.npy", session.run(None, {"image": IMAGES})[0])
    with two_nodes(FERRULE_CC="/no/cc", FERRULE_CACHE_DIR=str(FOLDER / "no cache")):
        ray_batches.Classifier = Mortal
        rows = ray_batches.classify(session, IMAGES, workers=2).take_all()
    rows.sort(key=lambda row: row["row"])
    np.save(FOLDER / "spread.npy", [row["scores"] for row in rows])


def stop_after_a_restart(report):
    """Once a third worker has had a trial of its own, and so has answered the one that was lost."""
    links = (FOLDER / "links").read_text().splitlines() if report.candidates else []
    workers = list(dict.fromkeys(links))
    if len(workers) == 3 and links.count(workers[-1]) >= 3:
        raise InterruptedError


def tune():
    """A search that is stopped, and a second that ends by itself."""
    compiler, records = FOLDER / "cc", FOLDER / "records.jsonl"
    compiler.write_text(MORTAL_COMPILER)
    compiler.chmod(0o755)
    settings = {"inputs": {"image": IMAGES[:8]}, "threads": 1, "ray": True}
    os.environ["FERRULE_CC"] = "cc -O0"
    warnings.filterwarnings("error", ".*worker|rejected")
    with two_nodes(FERRULE_CC=str(compiler)):
        with suppress(InterruptedError):
            ferrule.tune(MODEL, records, 1e4, progress=stop_after_a_restart, **settings)
        assert ferrule.tune(MODEL, records, 20, **settings).resumed > 0
    for name, tuning in (("alone", ""), ("spread", records)):
        options = ferrule.SessionOptions(intra_op_num_threads=1)
        options.add_session_config_entry("ferrule.tuning", tuning)
        (scores,) = ferrule.InferenceSession(MODEL, options).run(None, {"image": IMAGES[:64]})
        np.save(FOLDER / name, scores)


if __name__ == "__main__":
    {"classify": classify, "tune": tune}[sys.argv[2]]()
