"""Servers and ranks on hosts of their own: network namespaces with a real delay between them."""

import json
import subprocess

import numpy as np
import pytest

from benchmarks.hosts import NoHostsError, delayed_cluster
from support.commands import PATIENCE, metrics, mqgnn, partition


@pytest.fixture(scope="module")
def dataset(arrays, tmp_path_factory):
    return partition(arrays, tmp_path_factory.mktemp("halves"), 2)


@pytest.fixture(scope="module")
def cluster(dataset):
    try:
        with delayed_cluster(dataset, 2, 2, 0.04) as started:
            yield started
    except NoHostsError as error:
        pytest.skip(str(error))


def train(cluster, run, *options):
    words = [*cluster.start, "train", cluster.servers, "-o", run, "--json", *options]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_lockstep_gives_the_losses_of_one_process(cluster, dataset, tmp_path):
    assert cluster.round_trip >= 0.04
    job = ["--sync", "lockstep", "--steps", 8, "--batch-size", 32]
    assert train(cluster, tmp_path / "far", *job)["remote_bytes"] > 0
    mqgnn("train", dataset, "-o", tmp_path / "here", *job)
    far, here = (metrics(tmp_path / name, "loss") for name in ("far", "here"))
    np.testing.assert_allclose(far, here, rtol=1e-4)


def test_the_queues_and_racom_adapt_to_the_delay_and_still_learn(cluster, tmp_path):
    summary = train(cluster, tmp_path, "--steps", 200, "--batch-size", 32, "--eval-every", 100)
    assert summary["queue_depth"] > 2
    assert summary["max_staleness"] > 1
    assert summary["sync_period"] > 4
    assert summary["test"] > 0.9
