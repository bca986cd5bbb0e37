"""With lockstep updates, how the work is divided never changes the result."""

import numpy as np
import pytest

from support.commands import metrics, mqgnn_json, partition
from support.graphs import community_graph, read_weights, write_arrays
from support.tiers import slow

ROW_BYTES = 12 * 4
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


def assert_close_but_rounded(run, baseline):
    assert metrics(run, "loss")[0] != metrics(baseline, "loss")[0]
    np.testing.assert_allclose(metrics(run, "loss"), metrics(baseline, "loss"), atol=0.02)


@pytest.fixture(scope="module", params=["sage", slow("gcn")])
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
        summary = train(servers, tmp_path / mode, *model, "--map", mode, "--cache", 0, ranks=2)
        traffic[mode] = summary["remote_bytes"]
        assert_same_run(tmp_path / mode, baseline)
    assert 0 == traffic["host"] < traffic["own"] < traffic["none"]


def test_caches_of_0_1_n_and_2n_rows_only_change_the_traffic(
    model, baseline, datasets, processes, tmp_path
):
    servers = processes.serve_in_halves(datasets[4])
    hits, traffic = [], []
    for rows in (0, 1, 600, 1200):
        job = [*model, "--map", "own", "--cache", rows * ROW_BYTES]
        summary = train(servers, tmp_path / str(rows), *job, ranks=2)
        assert_same_run(tmp_path / str(rows), baseline)
        hits.append(summary["cache_hit_rate"])
        traffic.append(summary["remote_bytes"])
    assert 0 == hits[0] < hits[1] < 0.9 < hits[2] == hits[3] <= 1
    assert traffic[0] > traffic[1] > traffic[2] == traffic[3]


def test_sums_at_the_servers_only_change_the_traffic(model, processes, tmp_path):
    arrays = community_graph(5000)
    arrays["features"] = np.tile(arrays["features"], 8)
    dataset = partition(write_arrays(tmp_path / "in", arrays), tmp_path / "dataset", 4)
    servers = processes.serve_in_halves(dataset)
    job = [*model, "--map", "none", "--cache", 0, "--fanout", "3,8", "--no-eval"]
    variants = {"rows": ["--server-sums", "off"], "sums": [], "bf16": ["--wire", "bf16"]}
    traffic = {
        name: train(servers, tmp_path / name, *job, *options, batch=16)["remote_bytes"]
        for name, options in variants.items()
    }
    assert_same_run(tmp_path / "sums", tmp_path / "rows")
    assert traffic["bf16"] / 0.7 < traffic["sums"] < 0.6 * traffic["rows"]
    assert_close_but_rounded(tmp_path / "bf16", tmp_path / "rows")


def test_bf16_products_stay_close_and_are_the_same_on_any_ranks(
    model, baseline, datasets, tmp_path
):
    train(datasets[1], tmp_path / "one", *model, "--precision", "bf16")
    assert_close_but_rounded(tmp_path / "one", baseline)
    train(datasets[3], tmp_path / "two", *model, "--precision", "bf16", ranks=2)
    one, two = (metrics(tmp_path / name, "loss") for name in ("one", "two"))
    np.testing.assert_allclose(one[0], two[0], rtol=1e-6)


@pytest.mark.parametrize("change", [["--seed", 1], ["--dropout", 0]])
def test_the_comparison_notices_another_seed_or_no_dropout(
    model, baseline, datasets, tmp_path, change
):
    train(datasets[1], tmp_path, *model, *change)
    with pytest.raises(AssertionError):
        assert_same_run(tmp_path, baseline)


@pytest.mark.parametrize(
    ("nodes", "seeds", "valid", "ranks", "batch"),
    [(40, 3, 8, 2, 2), slow(5000, 4097, 300, 4, 4096), slow(40, 3, 1, 4, 8)],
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
