"""The caches and the wire's precision serve every kind of graph and every sampling strategy."""

import numpy as np
import pytest

from support.commands import Processes, metrics, mqgnn_json, partition
from support.tasks import shop_graph
from support.tiers import slow

JOB = ["--sync", "lockstep", "--hidden", 8, "--steps", 8, "--fanout", "3,3", "--batch-size", 16]
STRATEGIES = ["data", slow("split")]


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    """Served. Users have three features, the shop has two, and items have none."""
    folder = tmp_path_factory.mktemp("typed")
    shop_graph(folder / "in", 90, 4)
    with Processes() as processes:
        yield processes.serve_in_halves(partition(folder / "in", folder / "set", 4))


def train(graph, run, *options, ranks=None):
    job = ["train", graph, "-o", run, "--overwrite", "--map", "none", "--no-eval", *JOB, *options]
    return mqgnn_json(*job, ranks=ranks) | {"losses": metrics(run, "loss")}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_typed_features_are_cached_and_rounded(typed, tmp_path, strategy):
    none, some, whole, rounded = (
        train(typed, tmp_path, "--strategy", strategy, *options)
        for options in (["--cache", 0], ["--cache", 240], [], ["--cache", 0, "--wire", "bf16"])
    )
    assert none["losses"] == some["losses"] == whole["losses"]
    assert 0 == none["cache_hit_rate"] < some["cache_hit_rate"] < 0.9 < whole["cache_hit_rate"]
    assert rounded["losses"][0] != none["losses"][0]
    np.testing.assert_allclose(rounded["losses"], none["losses"], atol=0.01)
    # Two bytes fewer for each of a row's two or three values.
    saved = (none["remote_bytes"] - rounded["remote_bytes"]) / none["remote_rows"]
    assert 4 < saved < 6


def test_the_rows_that_gns_favours_are_kept_by_their_owners_under_split(typed, tmp_path):
    # A queue would span several of these short epochs, and a late batch may fetch its own anew.
    job = ["--sampler", "gns", "--gns-share", 0.3, "--cache", 0, "--queue-depth", 0]
    alone = train(typed, tmp_path, *job)
    split = train(typed, tmp_path, *job, "--strategy", "split", ranks=2)
    np.testing.assert_allclose(split["losses"], alone["losses"], rtol=1e-5)
    # One rank reads each of a batch's rows once, and so do its owners between them.
    assert split["cache_hit_rate"] == pytest.approx(alone["cache_hit_rate"])
    assert split["remote_rows"] == alone["remote_rows"]
    assert split["cache_hit_rate"] > 0.1
