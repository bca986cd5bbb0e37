"""With lockstep updates, how the work is divided never changes the result."""

import numpy as np
import pytest

from support.commands import metrics, mqgnn_json, partition
from support.graphs import community_graph, read_weights, write_arrays

JOB = ["--sync", "lockstep", "--dropout", 0.5, "--hidden", 32, "--fanout", "4,3,2", "--steps", 20]


def train(graph, run, *options, batch=64, ranks=None):
    summary = mqgnn_json(
        "train", graph, "-o", run, *JOB, "--batch-size", batch, *options, ranks=ranks
    )
    assert summary["ranks"] == (ranks or 1)
    return summary


def assert_same_run(run, baseline):
    assert len(metrics(baseline, "loss")) == 20
    np.testing.assert_allclose(metrics(run, "loss"), metrics(baseline, "loss"), rtol=1e-4)
    for name, expected in read_weights(baseline).items():
        np.testing.assert_allclose(read_weights(run)[name], expected, atol=1e-4)


@pytest.fixture(scope="module", params=["sage", "gcn"])
def model(request):
    return ["--model", request.param]


@pytest.fixture(scope="module")
def baseline(model, datasets, tmp_path_factory):
    """One part and one rank, with no server and no queue."""
    run = tmp_path_factory.mktemp("baseline")
    train(datasets[1], run, *model, "--queue-depth", 0, "--threads", 1)
    return run


@pytest.mark.parametrize("depth", [0, 8])
def test_four_parts_two_servers_three_ranks(model, baseline, datasets, processes, tmp_path, depth):
    servers = processes.serve_in_halves(datasets[4])
    summary = train(servers, tmp_path, *model, "--map", "none", "--queue-depth", depth, ranks=3)
    assert summary["remote_bytes"] > 0
    assert_same_run(tmp_path, baseline)


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_three_parts_on_any_number_of_ranks(model, baseline, datasets, tmp_path, ranks):
    train(datasets[3], tmp_path, *model, ranks=ranks)
    assert_same_run(tmp_path, baseline)


@pytest.mark.parametrize(("threads", "depth"), [(1, 8), (3, 1), (9, "auto")])
def test_other_thread_counts_and_queue_depths(model, baseline, datasets, tmp_path, threads, depth):
    train(datasets[1], tmp_path, *model, "--threads", threads, "--queue-depth", depth)
    assert_same_run(tmp_path, baseline)


def test_mapping_parts_only_changes_the_traffic(model, baseline, datasets, processes, tmp_path):
    servers = processes.serve_in_halves(datasets[4])
    traffic = {}
    for mode in ("host", "own", "none"):
        summary = train(servers, tmp_path / mode, *model, "--map", mode, ranks=2)
        traffic[mode] = summary["remote_bytes"]
        assert_same_run(tmp_path / mode, baseline)
    assert 0 == traffic["host"] < traffic["own"] < traffic["none"]


@pytest.mark.parametrize("change", [["--seed", 1], ["--dropout", 0]])
def test_the_comparison_notices_another_seed_or_no_dropout(
    model, baseline, datasets, tmp_path, change
):
    train(datasets[1], tmp_path, *model, *change)
    with pytest.raises(AssertionError):
        assert_same_run(tmp_path, baseline)


@pytest.mark.parametrize(
    ("nodes", "seeds", "valid", "ranks", "batch"),
    [(40, 9, 8, 2, 8), (5000, 4097, 300, 4, 4096), (40, 3, 1, 4, 8)],
)
def test_ranks_without_seeds_still_join_each_step(tmp_path, nodes, seeds, valid, ranks, batch):
    arrays = write_arrays(tmp_path / "in", community_graph(nodes, seeds, valid))
    dataset = partition(arrays, tmp_path / "dataset", 2)
    one = train(dataset, tmp_path / "one", "--patience", 0, batch=batch)
    many = train(dataset, tmp_path / "many", "--patience", 0, batch=batch, ranks=ranks)
    assert_same_run(tmp_path / "many", tmp_path / "one")
    assert many["layer_rows"][-1] * many["steps"] == pytest.approx(seeds * many["epochs"])
    assert many["valid"] == one["valid"]


def test_racom_is_stale_within_its_bound_repeatable_and_learns(datasets, tmp_path):
    job = ["train", datasets[4], "--staleness", 2, "--sync-period", 5, "--batch-size", 32]
    for name in "ab":
        summary = mqgnn_json(*job, "--epochs", 6, "-o", tmp_path / name, ranks=3)
        assert summary["max_staleness"] == 2
        assert summary["test"] > 0.9
    assert metrics(tmp_path / "a", "loss") == metrics(tmp_path / "b", "loss")
