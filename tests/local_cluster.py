"""A Ray cluster of two nodes on this machine's loopback."""

import os
from contextlib import contextmanager

import pytest

# Ray reads these as it is imported. The first keeps it on 127.0.0.1.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")


@contextmanager
def two_nodes(cache):
    """Yields its address, and a function that kills the second node."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IRRADIA_CACHE", str(cache))
        ray = pytest.importorskip("ray")
        from ray.cluster_utils import Cluster

        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 3}
        small = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 2**29}
        cluster = Cluster(True, head_node_args=small | {"include_dashboard": False, "_system_config": quick})
        second = cluster.add_node(**small)
        assert cluster.address.startswith("127.0.0.1:")
        try:
            yield cluster.address, lambda: cluster.remove_node(second, allow_graceful=False)
        finally:
            ray.shutdown()
            cluster.shutdown()
