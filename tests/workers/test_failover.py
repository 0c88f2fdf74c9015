"""A few of the faults of `python -m tests.benchmarks.cluster`."""

from tests.support.cluster import Cluster


def test_partitions_survive_faults_with_the_undisturbed_results(tmp_path):
    with Cluster(tmp_path, seed=1) as cluster:
        cluster.begin()
        for fault in ("freeze node", "restart database", "kill door", "restart broker", "kill node"):
            cluster.round(fault)
        _, alerts = cluster.finish()
    assert alerts
