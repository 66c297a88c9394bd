"""Runs examples/ray_batches.py on two nodes that have no compiler, and kills a worker part-way.

usage: ray_cluster.py FOLDER. test_ray.py gives it the environment that keeps Ray to this machine.
"""

import os
import signal
import sys
from pathlib import Path

import ferrule
import numpy as np
import ray
import ray_batches
from ray.cluster_utils import Cluster

FOLDER = Path(sys.argv[1])
LOOPBACK = "127.0.0.1"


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


def main():
    session = ferrule.InferenceSession(ray_batches.DIGITS / "digits.onnx")
    images = np.random.default_rng(0).random((4096, 1, 8, 8), np.float32)
    np.save(FOLDER / "alone.npy", session.run(None, {"image": images})[0])

    os.environ |= {"FERRULE_CC": "/no/cc", "FERRULE_CACHE_DIR": str(FOLDER / "no cache")}
    node = {"num_cpus": 1, "node_ip_address": LOOPBACK, "object_store_memory": 100 << 20}
    cluster = Cluster()
    try:
        cluster.add_node(include_dashboard=False, **node)
        cluster.add_node(**node)
        ray.init(cluster.address, _node_ip_address=LOOPBACK)
        assert [peer["NodeManagerAddress"] for peer in ray.nodes()] == [LOOPBACK] * 2
        ray_batches.Classifier = Mortal
        rows = ray_batches.classify(session, images, workers=2).take_all()
    finally:
        ray.shutdown()
        cluster.shutdown()
    rows.sort(key=lambda row: row["row"])
    np.save(FOLDER / "spread.npy", [row["scores"] for row in rows])


if __name__ == "__main__":
    main()
